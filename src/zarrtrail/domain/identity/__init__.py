"""Pixel identity by ISCC-BIO's IMAGEWALK."""
