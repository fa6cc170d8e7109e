"""The histories of an export of some wells, without anything about the wells that it leaves out.

Jobs of other wells go. The remaining steps lose what may be about other wells, and say so.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from zarrtrail.exports.comparison import TIMES, JobComparison
from zarrtrail.exports.paths import Relocation
from zarrtrail.exports.runs import StepRun, read_runs
from zarrtrail.exports.trimming import Trimmer, noting_left_out
from zarrtrail.exports.wells import Side, Wells
from zarrtrail.files.documents import Json
from zarrtrail.models.errors import DataError
from zarrtrail.provenance import history
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.statements import Statements
from zarrtrail.view.subset import Subset


def _without_digest(step: Json) -> Json:
    """A step without its digest over all wells, which could never be checked against some of them."""
    written = history.written_node(step)
    if not ("path" in written and history.IMAGES in written):
        return step
    holder = {key: value for key, value in written.items() if key not in ("checksum", history.IMAGES)}
    return step | {"outputs": [holder, *step["outputs"][1:]]}


def _identities(step: Json) -> Any:
    written = history.written_node(step)
    return written.get(history.IDENTITIES) if "path" in written else None


def _identities_only(run: StepRun) -> Json:
    """What is left of another well's job that was the last to record the identities of the whole plate."""
    step = run.step.raw
    # Only a name that several jobs share is surely no donor's.
    kept = (*TIMES, "name", "snakemake:rule") if run.is_one_of_several else TIMES
    software = {"name": run.step.software or "unknown", "version": run.step.version or "unknown"}
    witness = {key: step[key] for key in kept if key in step}
    witness |= {"software": software, "outputs": [history.written_node(step)]}
    if history.EFFECTS in step:
        witness[history.EFFECTS] = {}
    return noting_left_out(witness, (key for key in step if step[key] != witness.get(key)))


def _last_statement(subset: Subset, runs: Iterable[StepRun]) -> StepRun | None:
    """The run whose identities `verify --recorded` takes from the root."""
    with suppress(DataError):
        statement = Statements(subset.store, []).by_holder.get(".")
        recorded = statement.step.raw.get(history.RECORDED) if statement else None
        if recorded:
            return next((run for run in runs if run.step.raw.get(history.RECORDED) == recorded), None)
    return None


def partial_histories(subset: Subset, histories: Histories, relocation: Relocation) -> Histories:
    """The histories without what is about wells that the export leaves out. A node may be left with none."""
    wells = Wells(subset, histories)
    if not wells.leaves_some_out:
        return histories
    runs = read_runs(histories, wells)
    comparison = JobComparison(list(runs.values()), wells, relocation)
    labels = subset.label_names
    rewritten: dict[int, Json] = {}  # by the `id` of the stored step
    for run in runs.values():
        if run.side != Side.OTHER:
            stored = (id(step.raw) for _, step in run.entries)
            rewritten |= zip(stored, Trimmer(run, comparison, labels).trimmed(), strict=True)
    last = _last_statement(subset, runs.values())
    if last and last.side == Side.OTHER:
        listed = [_identities(step) for step in histories["."] if id(step) in rewritten and _identities(step)]
        if listed[-1:] != [_identities(last.step.raw)]:
            rewritten[id(last.step.raw)] = _identities_only(last)
    return {
        node: [_without_digest(rewritten[id(step)]) for step in steps if id(step) in rewritten]
        for node, steps in histories.items()
    }
