"""BIOMERO's canonical-input manifest as the inputs of a normalization."""

from collections import defaultdict
from pathlib import Path

from zarrtrail.biomero.manifest import as_snapshot
from zarrtrail.biomero.models.canonical import CanonicalInput, CanonicalInputManifest
from zarrtrail.files import names
from zarrtrail.files.documents import read_json, read_model, validate
from zarrtrail.files.paths import real
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.proof import Doubt
from zarrtrail.identities.matching import Candidates
from zarrtrail.models.errors import DataError
from zarrtrail.models.snapshot import Roots, Snapshot, StoreSnapshot


def _is_consolidated_v3(store: Path) -> bool:
    document = store / names.V3
    return document.is_file() and read_json(document).get("consolidated_metadata") is not None


class ManifestInputs(Inputs):
    def __init__(self, manifest: CanonicalInputManifest, roots: Roots) -> None:
        super().__init__([as_snapshot(item) for item in manifest.inputs], manifest.workflow_id, roots)
        self.manifest = manifest
        self.canonical = {store.path: item for store, item in zip(self.stores, manifest.inputs, strict=True)}
        self._by_artifact: dict[str | None, list[StoreSnapshot]] = defaultdict(list)
        for store in self.stores:
            self._by_artifact[self.canonical[store.path].transfer_artifact].append(store)

    def candidates_for(self, result: Path) -> Candidates:
        """BIOMERO may have said which input a result came from, by a marker or by its name."""
        if _is_consolidated_v3(result):
            raise Doubt("BIOMERO's importer refuses a shallow Zarr v3 store with consolidated metadata")
        if (result / names.BIOMERO_INPUT).exists():
            try:
                marked = read_model(CanonicalInput, result / names.BIOMERO_INPUT)
            except DataError as error:
                raise Doubt(str(error)) from None
            if marked not in self.manifest.inputs:
                raise Doubt(f"its {names.BIOMERO_INPUT} names an input that the snapshot does not hold")
            return Candidates([self.stores[self.manifest.inputs.index(marked)]])
        named = self._by_artifact.get(result.name, [])
        if len(named) > 1:
            raise Doubt(f"it is ambiguous: {len(named)} inputs have the transferArtifact {result.name}")
        return Candidates(named) if named else super().candidates_for(result)


def read_snapshot_file(path: Path, roots: Roots) -> Inputs:
    """The inputs in a snapshot of ours, or in BIOMERO's manifest."""
    value = read_json(path)
    if "exportTaskId" in value:
        return ManifestInputs(validate(CanonicalInputManifest, value, path), roots)
    return Inputs.of_snapshot(validate(Snapshot, value, path), real(path).parent, roots)
