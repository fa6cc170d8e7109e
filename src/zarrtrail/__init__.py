"""Store the pixels of an OME-Zarr pipeline once, and record how every result was made.

The names in `__all__` are the whole public surface. They load on first use, because every Snakemake job
imports this package again.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zarrtrail._paths import ASSETS
from zarrtrail._version import __version__

if TYPE_CHECKING:
    from zarrtrail.operations.diff import diff
    from zarrtrail.operations.envelope import envelope
    from zarrtrail.operations.gc import gc
    from zarrtrail.operations.identity import identity
    from zarrtrail.operations.init import init
    from zarrtrail.operations.log import log
    from zarrtrail.operations.normalize import normalize
    from zarrtrail.operations.open import open
    from zarrtrail.operations.record import record
    from zarrtrail.operations.report import report
    from zarrtrail.operations.restore import restore
    from zarrtrail.operations.run import run
    from zarrtrail.operations.schemas import schemas
    from zarrtrail.operations.snapshot import snapshot
    from zarrtrail.operations.status import status
    from zarrtrail.operations.verify import verify
    from zarrtrail.records.biomero.collection import ShallowCollection, ShallowManifest
    from zarrtrail.records.biomero.envelope import ImportOptionsEnvelope
    from zarrtrail.records.biomero.inputs import CanonicalInputManifest
    from zarrtrail.records.biomero.reports import (
        RemoteShallowReceipt,
        ShallowBatchReport,
        ShallowOperationReport,
        ShallowOperationReportV2,
    )
    from zarrtrail.records.difference import Difference
    from zarrtrail.records.errors import DataError, InputError, RefusedError, ZarrtrailError
    from zarrtrail.records.identity import PixelIdentity
    from zarrtrail.records.outcome import Summary

RULES = str(ASSETS / "rules" / "zarrtrail.smk")
MODULE = str(ASSETS / "rules" / "module.smk")

_HOMES = {
    "CanonicalInputManifest": "records.biomero.inputs",
    "DataError": "records.errors",
    "ImportOptionsEnvelope": "records.biomero.envelope",
    "Difference": "records.difference",
    "InputError": "records.errors",
    "PixelIdentity": "records.identity",
    "RefusedError": "records.errors",
    "RemoteShallowReceipt": "records.biomero.reports",
    "ShallowBatchReport": "records.biomero.reports",
    "ShallowCollection": "records.biomero.collection",
    "ShallowManifest": "records.biomero.collection",
    "ShallowOperationReport": "records.biomero.reports",
    "ShallowOperationReportV2": "records.biomero.reports",
    "Summary": "records.outcome",
    "ZarrtrailError": "records.errors",
    "diff": "operations.diff",
    "envelope": "operations.envelope",
    "gc": "operations.gc",
    "identity": "operations.identity",
    "init": "operations.init",
    "log": "operations.log",
    "normalize": "operations.normalize",
    "open": "operations.open",
    "record": "operations.record",
    "report": "operations.report",
    "restore": "operations.restore",
    "run": "operations.run",
    "schemas": "operations.schemas",
    "snapshot": "operations.snapshot",
    "status": "operations.status",
    "verify": "operations.verify",
}

__all__ = [
    "MODULE",
    "RULES",
    "CanonicalInputManifest",
    "DataError",
    "Difference",
    "ImportOptionsEnvelope",
    "InputError",
    "PixelIdentity",
    "RefusedError",
    "RemoteShallowReceipt",
    "ShallowBatchReport",
    "ShallowCollection",
    "ShallowManifest",
    "ShallowOperationReport",
    "ShallowOperationReportV2",
    "Summary",
    "ZarrtrailError",
    "__version__",
    "diff",
    "envelope",
    "gc",
    "identity",
    "init",
    "log",
    "normalize",
    "open",
    "record",
    "report",
    "restore",
    "run",
    "schemas",
    "snapshot",
    "status",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'zarrtrail' has no attribute {name!r}")
        return getattr(import_module(f"zarrtrail.{_HOMES[name]}"), name)
