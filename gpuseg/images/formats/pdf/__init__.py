"""PDF: read through pypdfium2, and written through pypdf."""
