"""`gpuseg score`: how close masks are to the truth."""
