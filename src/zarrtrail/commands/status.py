"""`status`: what is shallow, and what it depends on."""

from pathlib import Path

from zarrtrail.arguments import stores_at
from zarrtrail.biomero.adoption import foreign_needs
from zarrtrail.files import names
from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.protecting import unprotected_message
from zarrtrail.forms.store import ShallowStore
from zarrtrail.forms.unprotected import has_foreign_links
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.status import Status, StoreStatus
from zarrtrail.ngff.discovery import lost_sidecar
from zarrtrail.ngff.finder import holds_zarr, is_shallow, is_shallow_on_any_volume
from zarrtrail.ngff.hierarchy import open_hierarchy


def _status_of(path: Path) -> StoreStatus:
    shown = str(path)
    if not (holds_zarr(path) or is_shallow(path)):
        return StoreStatus(path=shown, shallow=False)
    try:
        store = open_hierarchy(path)
        if not is_shallow_on_any_volume(path):
            problem = lost_sidecar(store)
            return StoreStatus(
                path=shown, shallow=bool(problem), problem=problem, linked=store.tree.has_file(names.LINKED)
            )
        needs = (
            ShallowStore(store, Identifier(Workers(1))).needs()
            if store.sidecar
            else foreign_needs(store.root)
        )
    except (ZarrtrailError, OSError) as error:
        return StoreStatus(path=shown, shallow=is_shallow(path), problem=describe(error))
    return StoreStatus(
        path=shown,
        shallow=True,
        sources=tuple(sorted({need.source for need in needs})),
        origins=tuple(sorted({need.origin for need in needs if need.origin and need.origin.startswith("/")})),
        missing=tuple(sorted({need.source for need in needs if need.missing})),
        unprotected=tuple(sorted({need.source for need in needs if need.unprotected})),
    )


def _with_advice(store: StoreStatus, named: Path) -> StoreStatus:
    """The status with its problem, if the store is unprotected. One command mends all that was `named`."""
    if not store.problem and (store.unprotected or has_foreign_links(Path(store.path))):
        return store.model_copy(update={"problem": unprotected_message(named)})
    return store


def status(path: StrPath, *, source: StrPath | None = None) -> Status:
    """The state of a store, or of those in a folder; with `source`, of those whose pixels come from it."""
    found = [_status_of(store) for store in stores_at(given(path))]
    if source is not None:
        wanted = real(source)

        def depends(store: StoreStatus) -> bool:
            places = map(Path, store.sources + store.origins)
            return any(place.is_relative_to(wanted) or wanted.is_relative_to(place) for place in places)

        # A store that cannot be read may depend on anything.
        found = [store for store in found if store.problem or depends(store)]
    return Status(stores=tuple(_with_advice(store, given(path)) for store in found))
