"""The operating system. Imports no NumPy."""
