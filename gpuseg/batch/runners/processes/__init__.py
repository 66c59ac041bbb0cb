"""Worker processes. Threads would hand over the GIL too often for a large folder."""
