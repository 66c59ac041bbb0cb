"""Decoding, grey values and drawing, as the host's own code needs them."""
