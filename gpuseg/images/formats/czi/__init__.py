"""Zeiss CZI, through czifile."""
