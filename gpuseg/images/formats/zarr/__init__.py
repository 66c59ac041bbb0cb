"""Zarr and OME-Zarr, through zarr."""
