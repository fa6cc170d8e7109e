"""Store the pixels of an OME-Zarr pipeline once, and record how every result was made.

`__init__.pyi` lists the whole public surface. Each name loads on first use, because every Snakemake job
imports this package again.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
