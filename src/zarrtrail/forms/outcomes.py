"""The outcome of a store as it stands, and the outcomes of many stores added up."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail._version import __version__
from zarrtrail.forms.pins import Pool, bytes_held
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Mode, Outcome, Problem, Summary
from zarrtrail.models.shallow import PoolNote
from zarrtrail.store import names
from zarrtrail.store.documents import read_model, serialize
from zarrtrail.store.files import real, write_atomic
from zarrtrail.store.finder import is_node, is_pool, is_shallow, is_zipped
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.ngff import may_hold_images
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers


def outcome_sidecar(outcome: Outcome) -> bytes:
    return serialize(outcome.to_dict() | {"schema": 2})


def write_outcome(root: Path, outcome: Outcome) -> None:
    write_atomic(root / names.OUTCOME, outcome_sidecar(outcome))


def read_outcome(root: Path) -> Outcome:
    """As a summary lists it, whose format number is its own."""
    return read_model(Outcome, root / names.OUTCOME).model_copy(update={"schema_version": 1})


def data_size(tree: Tree) -> int:
    """A store's size without its sidecars, which may be an earlier step's."""
    return tree.size() - sum(
        tree.folder(".").files[name].size for name in names.SIDECARS if tree.has_file(name)
    )


def chunk_files(tree: Tree) -> int:
    return sum(bool(names.CHUNK.fullmatch(name)) for _, folder in tree.walk() for name in folder.files)


def size_on_disk(path: Path) -> int:
    if not path.is_dir():
        return path.stat().st_size
    files = (os.path.join(folder, name) for folder, _, found in os.walk(path) for name in found)
    return sum(os.lstat(file).st_size for file in files if os.path.lexists(file))


def full_outcome(
    path: Path, reason: str, *, skipped: bool = False, attention: bool = False, failed: bool = False
) -> Outcome:
    size = 0 if path.is_symlink() else size_on_disk(path)
    return Outcome(
        path=str(path),
        result="skipped" if skipped else "kept-full",
        decision="skip-passthrough" if skipped else "keep-full",
        reason=reason,
        bytes_before=size,
        bytes_after=size,
        attention=attention,
        failed=failed,
    )


def failed_outcome(root: Path, error: BaseException) -> Outcome:
    outcome = full_outcome(root, describe(error), attention=True, failed=True)
    return outcome.as_shallow() if is_shallow(root) else outcome


def pass_through(path: Path) -> Outcome | None:
    """The outcome of anything but an OME-Zarr folder."""
    root = real(path)
    if is_zipped(root):
        return full_outcome(root, "it is a zipped store, which is never modified")
    if not (is_node(root) and may_hold_images(root)):
        return full_outcome(root, f"{path} is not an OME-Zarr folder", skipped=True)
    return None


def _as_it_stands(store: ShallowStore) -> Outcome:
    root, tree, shallow = store.root, store.hierarchy.tree, is_shallow(store.root)
    noted = read_outcome(root) if tree.has_file(names.OUTCOME) else None
    if shallow and not noted:
        return full_outcome(root, "it is shallow, and its size before is not recorded").as_shallow()
    # A step that copies a store copies its sidecars too.
    if not noted or (not shallow and (noted.result == "normalized" or _is_another_stores(noted, root))):
        return full_outcome(root, "it has not been checked, or has been restored since")
    size = tree.size() if shallow else data_size(tree)
    now = {
        "path": str(root),
        "bytes_after": size,
        "bytes_before": max(0, size + noted.bytes_before - noted.bytes_after),
    }
    needs = store.needs()
    outcome = noted.model_copy(
        update=now
        | {
            "sources": tuple(sorted({need.source for need in needs})),
            "unprotected": tuple(sorted({need.source for need in needs if need.unprotected})),
        }
    )
    if noted.chunk_files and (gone := noted.chunk_files - chunk_files(tree)) > 0:
        reason = (
            f"{gone:,} of its {noted.chunk_files:,} chunk files are gone, and readers take those for "
            f"background; run zarrtrail verify --recorded {shlex.quote(str(root))}"
        )
        return outcome.model_copy(update={"reason": reason, "attention": True})
    return outcome


def _is_another_stores(noted: Outcome, root: Path) -> bool:
    """Whether an outcome came with a copy. A store that was renamed has left nothing at its old place."""
    return Path(noted.path).name != root.name and (os.path.exists(noted.path) or not noted.chunk_files)


def standing_outcome(path: Path, store: ShallowStore | None = None) -> Outcome:
    """A store's outcome as its sidecars and the disk give it now. Nothing is hashed or changed.

    `store` saves opening and listing it again.
    """
    try:
        if other := pass_through(path):
            return other
        return _as_it_stands(store or ShallowStore(open_hierarchy(path), Identifier(Workers(1))))
    except (ZarrtrailError, OSError) as error:
        return failed_outcome(real(path), error)


def has_own_sidecars(outcome: Outcome) -> bool:
    """Whether `normalize` has left its sidecars in this store. Others may have come with a copy."""
    return bool(outcome.nodes) and not outcome.failed


def shown(path: str, folder: Path | None) -> str:
    """A path, relative to the folder that is reported on if it lies there."""
    inside = folder is not None and folder in Path(path).parents
    return Path(path).relative_to(folder).as_posix() if inside and folder else path


def pins_of(outcomes: Iterable[Outcome]) -> set[Path]:
    """The pins of these stores alone, whose number does not grow with the pool."""
    found = set()
    for outcome in outcomes:
        with suppress(ZarrtrailError, OSError):  # it has none
            pins = read_model(PoolNote, Path(outcome.path, names.PINS)).pins
            found |= {Path(source, pin) for source in outcome.sources for pin in pins}
    return found


def summarize(
    outcomes: Sequence[Outcome],
    folder: Path | None,
    problems: Iterable[Problem] = (),
    *,
    dry_run: bool = False,
    doomed: Iterable[Path] = (),
    pins: Iterable[Path] | None = None,
) -> Summary:
    """The outcomes added up, net of the space that `pins` hold: by default, those of whole pools.

    `doomed` are stores that an engine is about to delete.
    """
    if pins is None:
        pools = {Path(source) for outcome in outcomes for source in outcome.sources}
        pools |= {folder / names.DEFAULT_POOL} if folder else set()
        pins = [pin for pool in sorted(pools) if is_pool(pool) for pin in Pool(pool).pins()]
    pinned, linked = bytes_held(pins, doomed), sum(o.bytes_linked for o in outcomes)
    before, after = sum(o.bytes_before for o in outcomes), sum(o.bytes_after for o in outcomes)
    flagged = (Problem(path=o.path, message=o.reason) for o in outcomes if o.attention)
    found = {(problem.path, problem.message): problem for problem in (*problems, *flagged)}
    could_save: Counter[Mode] = sum((Counter(o.could_save) for o in outcomes), Counter())
    return Summary(
        tool_version=__version__,
        dry_run=dry_run,
        artifacts=tuple(o.model_copy(update={"path": shown(o.path, folder)}) for o in outcomes),
        problems=tuple(p.model_copy(update={"path": shown(p.path, folder)}) for p in found.values()),
        bytes_before=before,
        bytes_after=after,
        bytes_pinned=pinned,
        bytes_saved=before - after - pinned + linked,
        bytes_linked=linked,
        could_save=dict(could_save),
    )
