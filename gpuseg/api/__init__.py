"""The two public functions."""
