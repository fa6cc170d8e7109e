"""Zarr and NGFF on disk: reading without zarr-python where that is faster, and writing safely."""
