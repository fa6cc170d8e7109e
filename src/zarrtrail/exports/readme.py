"""The README of a project's export."""

import posixpath
import shlex
from collections.abc import Iterator, Sequence

from zarrtrail.exports.code import CONFIG, ProjectCode
from zarrtrail.files.urls import is_remote
from zarrtrail.models.provenance import CODE_ROLES
from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep

_MOST_LISTED = 200


def _as_text(lines: Sequence[str]) -> str:
    """Lines as an indented block, in which nothing that a user has typed is markup."""
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if lines[_MOST_LISTED:] else []
    return "\n".join(f"    {part}" for line in (*lines[:_MOST_LISTED], *more) for part in line.splitlines())


def _raw_data(steps: Sequence[RecordedStep], code: ProjectCode) -> list[str]:
    written = {place for step in steps if not step.works_in_place for place in step.outputs}
    read = (found for step in steps for found in step.references("inputs") if found.name not in CODE_ROLES)
    included = {path.removeprefix("code/") for path in code.files}
    return sorted({found.location for found in read} - written - included)


def _software(steps: Sequence[RecordedStep], code: ProjectCode) -> list[str]:
    used = {row for step in steps for row in step.settings(history.PACKAGES)}
    used |= {(step.software, step.version) for step in steps if not step.version.startswith("sha256:")}
    used |= {("snakemake", code.run.snakemake_version)} if code.run else set()
    return sorted((" ".join(row) for row in used), key=str.lower)


def _rerun(steps: Sequence[RecordedStep], code: ProjectCode) -> Iterator[str]:
    yield "## Running it again"
    raw_data = _raw_data(steps, code)
    yield "Copy the folder `code/`, and put the raw data into the copy. The histories name it as follows."
    yield _as_text(raw_data or ["(none)"])
    yield "They used this software. Install it, together with zarrtrail."
    yield _as_text(_software(steps, code))
    if code.has_files_from_elsewhere:
        yield "The code in `from-elsewhere/` lay outside the project. Put it where the workflow finds it."
    if code.run and code.snakefile:
        config = ["--configfile", CONFIG.removeprefix("code/")] if CONFIG in code.files else []
        snakefile = code.snakefile.removeprefix("code/")
        words = ["snakemake", *code.run.arguments, "--snakefile", snakefile, *config, "--cores", "1"]
        if config:
            yield "Secrets are masked as `REDACTED` or `***`. Put in your own, adapt any paths, and run:"
        else:
            yield "The config and the sample sheets are not included. With your own, run:"
        yield _as_text([shlex.join(words)])
    elif any(step.command for step in steps):
        yield "The steps ran these commands, in this order."
        yield _as_text([step.command for step in steps if step.command])
    yield "This says whether the new results are the same as those here, and else why they may differ."
    archives = sorted({posixpath.dirname(place) for place in raw_data if is_remote(place)})
    sources = [word for archive in archives for word in ("--source", archive)]
    yield _as_text([shlex.join(["zarrtrail", "diff", "results", "PATH/TO/THE/NEW/results", *sources])])


def readme(steps: Sequence[RecordedStep], code: ProjectCode) -> bytes:
    """What the folder holds, and how to check it and make it again."""
    ran = [step for step in steps if not step.is_check]
    paragraphs = [
        "# Results, and how they were made",
        "- `results/` holds the results. Each OME-Zarr store is complete, and has its history in it.\n"
        "- `results/zarrtrail/report.html` shows what each step did.\n"
        "- `code/` holds the code as it was when it ran.\n"
        "- `ro-crate-metadata.json` describes all this for archives and catalogues.",
        "The Python package zarrtrail checks that the results are intact, and tells how each was made.",
        _as_text(["zarrtrail verify results --deep", "zarrtrail log results/NAME"]),
        *_rerun(ran, code),
    ]
    if code.has_earlier_versions:
        paragraphs.append(
            "Some results were made with earlier versions of the code, which are in `earlier-code/`."
        )
    if code.lacking:
        paragraphs += ["No copy was kept of these files.", _as_text(code.lacking)]
    return "\n\n".join(paragraphs).encode(errors="backslashreplace") + b"\n"
