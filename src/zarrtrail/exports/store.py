"""The export of one store."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from zarrtrail.exports.archive import write_copy
from zarrtrail.exports.contents import publish, stored_histories, tell_of_input_names, warn_of_names_elsewhere
from zarrtrail.exports.crate import crate_of_store
from zarrtrail.exports.masks import add_as_label, find_image
from zarrtrail.exports.publisher import Publisher
from zarrtrail.exports.terms import Terms, set_crates_aside
from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.files.workers import Workers
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.nodes import whole_store_and_node
from zarrtrail.provenance import history
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.view.copies import new_copy
from zarrtrail.view.files import FullFiles
from zarrtrail.view.subset import Subset

logger = logging.getLogger(__name__)


class Chosen(NamedTuple):
    """The files of a store that an export takes, and their histories as they are stored."""

    subset: Subset
    histories: Histories


@dataclass(frozen=True)
class Exporting:
    """What all stores of one export share."""

    terms: Terms
    is_anonymous: bool
    search: Sequence[Path]
    roots: Roots
    workers: Workers

    def files_of(self, root: Path) -> FullFiles:
        files = FullFiles(root, self.search, self.roots)
        for warning in files.warnings:
            logger.warning("%s", warning)
        return files

    def choose(self, files: FullFiles, scratch: Path, only: Sequence[str] = (), node: str = ".") -> Chosen:
        subset = Subset.choose(files, only, node)
        return Chosen(subset, stored_histories(subset, subset.encode_ahead(scratch, self.workers)))


def add_crate(
    subset: Subset, name: str, travelling: Sequence[Json], publisher: Publisher, terms: Terms
) -> None:
    steps = [RecordedStep(publisher.step(step)) for step in standing(travelling)]
    subset.add(names.join(subset.root, names.CRATE), crate_of_store(name, steps, terms))


def export_store(
    path: Path, destination: Path, only: Sequence[str], how: Exporting, *, with_image: bool
) -> None:
    """Write a store, or some of it. With `with_image`, it is a mask, and becomes a label of its image."""
    # Only the whole store shows what a part's history says about other wells.
    root, node = whole_store_and_node(path)
    files = how.files_of(root)
    if destination.suffix.lower() == ".ozx" and files.store.zarr_format(".") != 3:
        raise InputError(f"an .ozx holds only Zarr v3, and {path} is v2; export it as a .zip or a folder")
    if with_image and (only or node != "."):
        raise InputError(
            "--with-image takes a whole mask, and a label in a store comes with its image anyway"
        )

    # The crate says when it was written, so no two exports are equal.
    with new_copy(files.store, destination, is_repeatable=False) as (partial, scratch):
        parts = [how.choose(files, scratch / "store", only, node)]
        if with_image:
            image_root, image = find_image(files.store, how.search, Identifier(how.workers))
            parts.insert(0, how.choose(how.files_of(image_root), scratch / "image", node=image))
        stored = history.merged(steps for part in parts for steps in part.histories.values())
        labels = {name for part in parts for name in part.subset.label_names}
        publisher = Publisher(files.store.root, stored, labels, anonymous=how.is_anonymous)
        travelling = history.merged([publish(part.subset, part.histories, publisher) for part in parts])

        terms = how.terms
        for part in reversed(parts):
            terms = terms.otherwise(set_crates_aside(part.subset))
        subset = parts[0].subset
        if with_image:
            add_as_label(subset, parts[1].subset)
        if how.is_anonymous:
            warn_of_names_elsewhere(subset, travelling)
        else:
            tell_of_input_names(travelling)
        add_crate(subset, destination.name, travelling, publisher, terms)
        write_copy(subset, partial, destination.name, how.workers)
