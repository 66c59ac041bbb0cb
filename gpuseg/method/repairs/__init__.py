"""Finds results that a fill or a few stray pixels have spoilt, and what would repair them."""
