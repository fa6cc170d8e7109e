"""The consumer's side of the hand-off: binding each shallow store to one trusted receipt."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from zarrtrail.biomero import conformance
from zarrtrail.biomero.models.canonical import CanonicalInputManifest
from zarrtrail.biomero.models.envelope import ImportOptionsEnvelope
from zarrtrail.biomero.models.reports import RemoteShallowReceipt, ShallowBatchReport
from zarrtrail.biomero.projection import is_local, names_a_container
from zarrtrail.biomero.reports import Report, read_report, read_shallow, report_checksum
from zarrtrail.files import names
from zarrtrail.files.documents import read_json, validate
from zarrtrail.files.paths import real
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import is_node, is_shallow, is_store
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy


class Handoff:
    """What the user vouches for. Nothing in the results is believed unless it follows from this."""

    def __init__(self, file: Path, results: Path) -> None:
        """`file` is a batch report or an import envelope. `results` is its folder of stores, or one store."""
        value = read_json(file)
        self._file = file
        self._batch: ShallowBatchReport | None = None
        self._snapshot: CanonicalInputManifest | None = None
        listed: Sequence[RemoteShallowReceipt] = ()
        if "receipts" in value:
            self._batch = validate(ShallowBatchReport, value, file)
            self._snapshot = self._batch.canonical_inputs
            listed = self._batch.receipts
        elif "operations" in value:
            for operation in validate(ImportOptionsEnvelope, value, file).operations:
                self._snapshot = operation.canonical_inputs
                listed = operation.remote_receipts
        else:
            raise DataError(f"{file} is neither a batch report nor an import envelope")
        self._receipts = _by_store(listed, results, file.parent)
        self._inputs = defaultdict(list)
        for item in self._snapshot.inputs if self._snapshot else ():
            self._inputs[item.selected_object_id].append(item.model_copy(update={"ordinal": 0}))

    @property
    def stores(self) -> list[Path]:
        """The stores that have a receipt, whether or not they exist."""
        return list(self._receipts)

    def problems(self, path: Path) -> list[str]:
        return [f"{path}: {problem}" for problem in self._problems(path)]

    def remarks(self, path: Path) -> list[str]:
        """What is worth saying about a store without problems."""
        if path not in self._receipts:
            return []
        if not is_shallow(path):
            return [f"{path} has a receipt, but is full now"]
        version = self._receipts[path][0].tool_version
        if self._batch and version != self._batch.tool_version:
            return [f"{path} was made shallow by version {version}, not {self._batch.tool_version}"]
        return []

    def _problems(self, path: Path) -> Iterator[str]:
        receipts = self._receipts.get(path, [])
        link = _link_on_the_way(path, receipts[0]) if receipts else None
        if not receipts:
            if is_shallow(path):
                yield f"it is shallow, but {self._file} holds no receipt for it"
        elif len(receipts) > 1:
            yield f"{self._file} holds {len(receipts)} receipts for it, not exactly one"
        elif link:
            yield f"{link} is a symbolic link, which a receipt cannot vouch for"
        elif not is_node(path):
            yield f"{self._file} holds a receipt for it, but the store is missing"
        elif is_shallow(path):
            yield from self._shallow_problems(open_hierarchy(path), receipts[0])
        elif not self._is_restored(open_hierarchy(path)):
            yield f"it was made shallow, and now has neither {names.BIOMERO_SHALLOW} nor all its pixels"

    def _is_restored(self, store: Hierarchy) -> bool:
        assert self._snapshot
        images = {node.path for node in discover(store) if node.role == "image"}
        return any(images == {s.node_path for s, _ in item.images()} for item in self._snapshot.inputs)

    def _shallow_problems(self, store: Hierarchy, receipt: RemoteShallowReceipt) -> Iterator[str]:
        root, tree = store.root, store.tree
        links = (names.join(parent, min(folder.links)) for parent, folder in tree.walk() if folder.links)
        link = next(links, None)
        if link:
            yield f"{link} is a symbolic link, which a receipt cannot vouch for"
        elif not tree.has_file(names.BIOMERO_REPORT):
            yield f"its {names.BIOMERO_REPORT} is missing"
        elif report_checksum(root) != receipt.report_sha256:
            yield f"its {names.BIOMERO_REPORT} is not the one in its receipt: reportSha256 differs"
        else:
            report = read_report(root)
            yield from self._report_problems(report, receipt)
            yield from _collection_problems(store, report)

    def _report_problems(self, report: Report, receipt: RemoteShallowReceipt) -> Iterator[str]:
        for key, stated, expected in (
            ("image", report.image, receipt.image),
            ("toolVersion", report.tool_version, receipt.tool_version),
            ("slurmJobId", report.slurm_job_id, receipt.slurm_job_id),
            ("taskId", report.task_id, receipt.task_id),
            ("artifact", report.artifact, PurePosixPath(receipt.artifact_path).name),
        ):
            if stated != expected:
                yield f"its report's {key} is {stated}, but its receipt says {expected}"
        # A batch that an upgraded helper wrote keeps the receipts of the earlier one.
        batch = self._batch
        same_release = batch and batch.tool_version == receipt.tool_version
        if batch and same_release and names_a_container(batch.image) and batch.image != receipt.image:
            yield f"it was made shallow by the image {receipt.image}, but the batch names {batch.image}"
        if not self._covers(report.canonical_inputs):
            yield f"its report's canonicalInputs are not the snapshot in {self._file}"

    def _covers(self, embedded: CanonicalInputManifest) -> bool:
        """Whether the trusted snapshot holds a report's. Ours joins many steps' inputs, numbered anew."""
        assert self._snapshot
        if not is_local(self._snapshot):
            return embedded == self._snapshot
        return all(
            item.model_copy(update={"ordinal": 0}) in self._inputs.get(item.selected_object_id, ())
            for item in embedded.inputs
        )


def _collection_problems(store: Hierarchy, report: Report) -> Iterator[str]:
    shallow = report.shallow
    if not shallow:
        yield f"it is shallow, but its report's result is {report.result}"
        return
    if read_shallow(store.root) != shallow:
        yield f"its {names.BIOMERO_SHALLOW} is not the collection in its report"
    if shallow.interchange_profile != report.adapter:
        yield f"its report's adapter is {report.adapter}, but its format is {shallow.interchange_profile}"
    references = shallow.references()
    yield from conformance.snapshot_problems(references, report.canonical_inputs)
    yield from conformance.structure_problems(references, store.tree)
    if store.sidecar:
        yield from conformance.plan_problems(references, store.sidecar.plan)


def _by_store(
    receipts: Sequence[RemoteShallowReceipt], results: Path, anchor: Path
) -> dict[Path, list[RemoteShallowReceipt]]:
    by_path = defaultdict(list)
    for receipt in receipts:
        by_path[PurePosixPath(receipt.artifact_path)].append(receipt)
    if not is_store(results):
        return {results / path: found for path, found in by_path.items()}
    # One store, without its results folder: take the path that leads to it from `anchor`, else the longest.
    parts = Path(os.path.abspath(results)).parts
    endings = [path for path in by_path if parts[-len(path.parts) :] == path.parts]
    best = max(
        endings, key=lambda path: (real(anchor / path) == real(results), len(path.parts)), default=None
    )
    return {results: by_path[best]} if best else {}


def _link_on_the_way(store: Path, receipt: RemoteShallowReceipt) -> Path | None:
    """A symbolic link between the results folder, which may itself be one, and the store."""
    steps = [store, *store.parents][: len(PurePosixPath(receipt.artifact_path).parts)]
    return next((step for step in steps if step.is_symlink()), None)
