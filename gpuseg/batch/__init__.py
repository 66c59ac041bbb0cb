"""Files to masks: finding inputs, naming outputs, and running many at once."""
