"""Reading a store's operation report, and gathering receipts into the batch report."""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path
from uuid import NAMESPACE_URL, UUID, uuid5

from zarrtrail._version import __version__
from zarrtrail.biomero.models.canonical import CanonicalInputManifest
from zarrtrail.biomero.models.collection import ShallowCollection, ShallowManifest
from zarrtrail.biomero.models.reports import (
    RemoteShallowReceipt,
    ShallowBatchReport,
    ShallowOperationReport,
    ShallowOperationReportV2,
)
from zarrtrail.biomero.projection import Shallow, is_local, local_manifest
from zarrtrail.files import names
from zarrtrail.files.documents import read_json, validate
from zarrtrail.ngff.hierarchy import Hierarchy

logger = logging.getLogger(__name__)

Report = ShallowOperationReport | ShallowOperationReportV2


def read_report(root: Path) -> Report:
    """A store's operation report, in either contract."""
    path = root / names.BIOMERO_REPORT
    value = read_json(path)
    if value.get("schema") == 2:
        return validate(ShallowOperationReportV2, value, path)
    return validate(ShallowOperationReport, value, path)


def read_shallow(root: Path) -> Shallow:
    """A store's collection or manifest, in either contract."""
    path = root / names.BIOMERO_SHALLOW
    value = read_json(path)
    if value.get("schema") == 2:
        return validate(ShallowManifest, value, path)
    return validate(ShallowCollection, value, path)


def report_checksum(root: Path) -> str:
    with (root / names.BIOMERO_REPORT).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _receipt(folder: Path, store: Path, report: Report) -> RemoteShallowReceipt | None:
    if not (report.shallow and report.image and report.slurm_job_id and report.task_id):
        return None
    try:
        return RemoteShallowReceipt(
            schema_version=1,
            image=report.image,
            tool_version=report.tool_version,
            report_sha256=report_checksum(store),
            artifact_path=store.relative_to(folder).as_posix(),
            slurm_job_id=report.slurm_job_id,
            task_id=report.task_id,
        )
    except ValueError:  # a path that the contracts forbid
        return None


def _joined(embedded: list[CanonicalInputManifest], workflow: UUID) -> CanonicalInputManifest:
    """BIOMERO's manifest if every report holds that one, or else the inputs of all steps."""
    if embedded and not is_local(embedded[0]) and all(other == embedded[0] for other in embedded):
        return embedded[0]
    items = (item for manifest in embedded for item in manifest.inputs)
    distinct = {ascii(item.model_dump(exclude={"ordinal"})): item for item in items}
    return local_manifest(workflow, list(distinct.values()))


def batch_report(
    folder: Path,
    stores: Iterable[Path],
    image: str,
    workflow: UUID | None = None,
    manifest: CanonicalInputManifest | None = None,
) -> ShallowBatchReport:
    """The batch report of stores whose sidecars are their own. BIOMERO's `manifest` is embedded whole."""
    receipts = []
    embedded: list[CanonicalInputManifest] = []
    for store in stores:
        if not (store / names.BIOMERO_REPORT).exists():
            continue
        report = read_report(store)
        workflow = workflow or report.canonical_inputs.workflow_id
        receipt = _receipt(folder, store, report)
        if receipt:
            receipts.append(receipt)
        if manifest and report.shallow and not (receipt and report.canonical_inputs == manifest):
            cause = "was made shallow with another snapshot" if receipt else "has no receipt of a Slurm job"
            logger.warning("%s %s, so BIOMERO's importer will refuse it until it is restored", store, cause)
        if not manifest and report.canonical_inputs not in embedded[-1:]:
            embedded.append(report.canonical_inputs)
    return ShallowBatchReport(
        schema_version=1,
        canonical_inputs=manifest or _joined(embedded, workflow or uuid5(NAMESPACE_URL, folder.as_uri())),
        image=image,
        tool_version=__version__,
        result="complete",
        receipts=tuple(receipts),
    )


def sidecar_problems(store: Hierarchy) -> list[str]:
    """Whether a shallow store's collection is the one in its report. BIOMERO's importer writes no report."""
    reported = store.tree.has_file(names.SHALLOW) or store.tree.has_file(names.BIOMERO_REPORT)
    if (
        store.sidecar
        and store.root.is_dir()  # BIOMERO takes no zips
        and store.sidecar.contract
        and reported
        and read_report(store.root).shallow != read_shallow(store.root)
    ):
        return [f"{store.root / names.BIOMERO_SHALLOW} differs from {names.BIOMERO_REPORT}"]
    return []
