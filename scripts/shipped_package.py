"""Importing this makes `zarrtrail` the package that these scripts ship in.

A rule's conda environment holds only the dependencies. The package's parent folder stays off `sys.path`,
where its other packages would shadow that environment's.
"""

import importlib.util
import sys
from pathlib import Path

_ASSETS = Path(__file__).resolve().parents[1]
_PACKAGE = _ASSETS.parent if _ASSETS.name == "_assets" else _ASSETS / "src" / "zarrtrail"

_spec = importlib.util.spec_from_file_location("zarrtrail", _PACKAGE / "__init__.py")
assert _spec and _spec.loader
sys.modules["zarrtrail"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["zarrtrail"])
