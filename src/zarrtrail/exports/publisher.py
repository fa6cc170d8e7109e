"""Steps as an export has them: without secrets and this machine's paths, and perhaps without names."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from zarrtrail.exports.anonymous import Anonymizer
from zarrtrail.exports.paths import Relocation, project_folders
from zarrtrail.exports.trimming import noting_left_out
from zarrtrail.files.documents import Json
from zarrtrail.models.provenance import CODE_ROLES
from zarrtrail.older import format2
from zarrtrail.provenance import history
from zarrtrail.provenance.secret_values import secrets_in
from zarrtrail.provenance.secrets import mask_step
from zarrtrail.provenance.steps import RecordedStep


def without_whole_config(step: Json) -> Json:
    left_out = format2.keys_with_whole_config(step)
    if not left_out:
        return step
    return noting_left_out({key: value for key, value in step.items() if key not in left_out}, left_out)


def input_names(steps: Sequence[Json]) -> list[str]:
    """The names of the stores and files that some steps read. Code does not count."""
    read = (found for step in map(RecordedStep, steps) for found in step.references("inputs"))
    data = (found for found in read if found.name not in CODE_ROLES)
    return list(dict.fromkeys(posixpath.basename(found.location) for found in data))


class Publisher:
    """Rewrites the steps of one export. `steps` are all that it has, of the result or folder at `place`.

    `labels` are the names of the labels that it holds, which an anonymous step may still give.
    """

    def __init__(
        self, place: Path, steps: Sequence[Json], labels: Collection[str], *, anonymous: bool
    ) -> None:
        runs = list(map(RecordedStep, steps))
        known = (
            found.location for run in runs for key in ("inputs", "outputs") for found in run.references(key)
        )
        self.relocation = Relocation(project_folders(place, runs), known)
        self.is_anonymous = anonymous
        # One step's config may say that a word in another step's command is a password.
        self._secrets = secrets_in(steps)
        self._anonymizer = Anonymizer(labels, input_names(steps) if anonymous else ())
        # Gives the new name of a page of the logbook, if the export has one.
        self.page_name: Callable[[str], str] | None = None

    def step(self, step: Json) -> Json:
        """A step without secrets and paths. Secrets go first, as one with a slash looks like a path."""
        masked = mask_step(without_whole_config(step), self._secrets)
        published = self._anonymizer.step(masked) if self.is_anonymous else self.relocation.step(masked)
        if self.page_name and history.EARLIER in step:
            published[history.EARLIER] = self.page_name(str(step[history.EARLIER]))
        return published
