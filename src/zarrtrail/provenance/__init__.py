"""Histories in the Zarr provenance convention: reading them, and adding steps."""
