"""Pixel identity by ISCC-BIO's IMAGEWALK, and the matching of a result's nodes with its inputs'."""
