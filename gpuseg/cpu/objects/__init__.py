"""The objects of a mask."""
