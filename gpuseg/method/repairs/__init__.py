"""Finds thresholds that a fill, stray pixels or noise has taken, and what repairs them."""
