"""What a step reads, as it is before the step runs."""

import os
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.models.provenance import Step
from zarrtrail.provenance.describing import data_reference
from zarrtrail.provenance.writing import StepInput, read_input
from zarrtrail.shallow.snapshots import snapshot_store, without_identity
from zarrtrail.store.files import StrPath
from zarrtrail.store.finder import is_node
from zarrtrail.store.ngff import may_hold_images


def read_inputs(
    step: Step, inputs: StrPath | Iterable[StrPath], identifier: Identifier
) -> tuple[Step, list[StepInput]]:
    """The step with the inputs that are not stores, and the snapshots of those that are."""
    stores, others = [], []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if not (is_node(path := Path(given)) and may_hold_images(path)):
            others.append(data_reference(given))
            continue
        try:
            stores.append(read_input(snapshot_store(path, identifier)))
        except UnsupportedError as error:
            stores.append(read_input(without_identity(path, str(error))))
    return step.model_copy(update={"inputs": (*others, *step.inputs)}), stores
