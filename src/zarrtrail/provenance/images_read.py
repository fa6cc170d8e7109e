"""The images that a step read, and where they may be now."""

import os
from collections.abc import Iterator
from pathlib import Path

from zarrtrail.files.addresses import is_given
from zarrtrail.files.urls import TypedUrl, is_remote
from zarrtrail.provenance import history
from zarrtrail.provenance.references import is_a_label
from zarrtrail.provenance.steps import RecordedStep, Reference, entries, read_reference


def images_read(step: RecordedStep) -> list[Reference]:
    """The stores that a step read, without those that it knew to be labels and without its own result."""
    listed = (entry for entry in entries(step.raw.get("inputs")) if not is_a_label(entry))
    read = (found for found in map(read_reference, listed) if found.has_pixels and not found.is_file)
    return list({found.place: found for found in read if found.location not in step.outputs[:1]}.values())


def place_when_made(steps: list[RecordedStep]) -> str:
    """Where a store lay when the first of its own steps wrote it. Empty if that is not recorded."""
    return next((step.outputs[0] for step in steps if history.is_own(step.raw) and step.outputs), "")


def places_now(location: str, result: Path, made_at: str) -> Iterator[Path]:
    """Where an input may be now, given where one of its results is, and where that was made."""
    if is_remote(location):
        url = TypedUrl(location).url
        yield from [url] if is_given(url) else ()
        return
    if made_at.startswith("/") and location.startswith("/") and not is_remote(result):
        yield Path(
            os.path.normpath(result / os.path.relpath(location, made_at))
        )  # the project may have moved
    yield Path(location)
