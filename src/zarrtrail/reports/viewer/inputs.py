"""The image that a step made a field or a mask from."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import limits
from zarrtrail.files.workers import Workers
from zarrtrail.forms.outcomes import own_outcome
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance.history import is_own
from zarrtrail.provenance.images_read import images_read, place_when_made, places_now
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.steps import RecordedStep, Reference
from zarrtrail.reports.effects import CHANGES
from zarrtrail.view.files import FullFiles
from zarrtrail.view.served import Catalogue

_MOST_HASHED = 2048 * limits.MIB


class InputImage(NamedTuple):
    files: FullFiles
    node: Node
    step: str  # the title of the one that read it, if that is recorded
    code: str  # its identity then, if that is recorded
    is_inherited: bool = False  # the step made an earlier store, of which this one has the pixels


def _changing_step(steps: list[RecordedStep], node: Node) -> RecordedStep | None:
    """The last step that changed an image's pixels, or that read an image to make a mask."""
    for step in reversed(steps):
        if node.role == "label" and images_read(step):
            return step
        if step.effects and not step.effects.images.keys().isdisjoint(CHANGES):
            return step
    return None


def _counterpart(step: RecordedStep, node: Node) -> Reference | None:
    """Of the images that a step read, the one at the node's path, or else the only one."""
    read = images_read(step)
    alike = [found for found in read if (found.node or ".") == node.path and found.images == 1]
    if len(alike) == 1:
        return alike[0]
    if len(read) == 1 and read[0].images > 1:  # a whole plate, under one checksum
        return read[0]._replace(node=node.path, code="")
    return read[0] if len(read) == 1 else None


def _open(places: list[Path], path: str, catalogue: Catalogue) -> tuple[FullFiles, Node] | None:
    for place in places:
        with suppress(ZarrtrailError, OSError):
            files = FullFiles(place, catalogue.search, catalogue.roots)
            for node in discover(files.store, path):
                if node.path == path:
                    return files, node
    return None


def _compared_input(store: Hierarchy, node: Node, catalogue: Catalogue) -> InputImage | None:
    """The input with which `normalize` compared an image that has no history."""
    outcome = own_outcome(store.root) if store.root.is_dir() else None
    if not (outcome and outcome.nodes.get(node.path) == "changed" and len(outcome.inputs) == 1):
        return None
    found = _open(list(places_now(outcome.inputs[0], store.root, outcome.path)), node.path, catalogue)
    return InputImage(*found, step="", code="") if found else None


def input_of(store: Hierarchy, node: Node, catalogue: Catalogue) -> InputImage | None:
    """The input of a changed image or a mask. Raises InputError, with the reason, if it cannot be shown."""
    steps = [step for step in map(RecordedStep, node_steps(store, node.path)) if not step.is_check]
    step = _changing_step(steps, node)
    if not step:
        return _compared_input(store, node, catalogue)
    read = _counterpart(step, node)
    if not read:
        if step.outputs and step.outputs[0] in step.inputs:
            raise InputError(f"The step {step.title} changed it in place, so its earlier pixels are gone.")
        if images_read(step):
            raise InputError(f"The step {step.title} read several images, and none has this one's path.")
        return None
    made_at = place_when_made(steps) or place_when_made(list(map(RecordedStep, node_steps(store, "."))))
    found = _open(list(places_now(read.location, store.root, made_at)), read.node or ".", catalogue)
    if not found and read.images > 1:
        raise InputError(f"The step {step.title} was given all of {read.location}, and not this one's image.")
    if not found:
        raise InputError(
            f"The step {step.title} made it from {read.place}, which cannot be opened now. "
            "It may have been a temporary result."
        )
    code = read.code if read.code.startswith("ISCC:") else ""
    return InputImage(*found, step.title, code, is_inherited=not is_own(step.raw))


def is_as_it_was(image: InputImage, catalogue: Catalogue) -> bool | None:
    """Whether an input has the pixels that its step read. None if that is not known, or takes too long."""
    store = image.files.store
    if not image.code or store.layout(image.node.arrays[0]).nbytes > _MOST_HASHED:
        return None
    opened = ShallowStore(store, Identifier(Workers(1)), catalogue.search, catalogue.roots)
    return opened.identify([image.node])[0].identity.iscc == image.code
