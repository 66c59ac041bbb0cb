"""PDF: its structure is read and changed through pikepdf, and drawn through pypdfium2."""
