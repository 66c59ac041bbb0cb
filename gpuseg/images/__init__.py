"""Decoding, encoding and metadata."""
