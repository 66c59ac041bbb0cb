VERSION_TEXT = "emulated"
