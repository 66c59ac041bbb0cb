"""Levelling and stretching, before the histogram."""
