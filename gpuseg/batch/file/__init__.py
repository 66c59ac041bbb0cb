"""One file, from its header to its mask."""
