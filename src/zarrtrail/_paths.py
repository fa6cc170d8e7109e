"""Where the rules, profile and Nextflow modules are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_CHECKOUT = (_PACKAGE.parents[1] / "pyproject.toml").is_file() and _PACKAGE.parent.name == "src"

ASSETS = _PACKAGE.parents[1] if _IN_CHECKOUT else _PACKAGE / "_assets"
RULES = str(ASSETS / "rules" / "zarrtrail.smk")
MODULE = str(ASSETS / "rules" / "module.smk")
