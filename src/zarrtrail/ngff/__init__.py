"""Zarr and NGFF: a store's groups, arrays and chunks, and the images and labels among them."""
