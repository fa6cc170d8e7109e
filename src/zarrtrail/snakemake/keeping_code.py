"""A copy of the workflow as it is when a run starts, from which an export lets a stranger run it again."""

import itertools
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path

from zarrtrail._paths import ASSETS
from zarrtrail.files.documents import serialize_readable
from zarrtrail.files.limits import MIB
from zarrtrail.files.paths import real
from zarrtrail.models.logbook import WorkflowRun
from zarrtrail.provenance import history, secrets
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.secret_looks import is_secret
from zarrtrail.provenance.software.code import SCRIPT_ENDINGS, Code
from zarrtrail.provenance.software.environment import is_installed
from zarrtrail.provenance.software.tools import keep_copy
from zarrtrail.snakemake.facts import WorkflowFacts, texts_in

# What a Snakefile reads while it is parsed cannot be seen from its end. So small files of these kinds are
# kept if the config or a Snakefile names them, or if they lie in the workflow's usual folders.
_TABLES = (".yaml", ".yml", ".json", ".toml", ".tsv", ".csv", ".txt")
_OF_A_WORKFLOW = (*SCRIPT_ENDINGS, *_TABLES, ".smk", ".rst", ".rmd", ".ipynb")
_DECLARATIONS = ("envs", "schemas", "report")  # their YAML and text files are code, and name no sample
_USUAL_FOLDERS = (*_DECLARATIONS, "rules", "scripts")
_LARGEST = 4 * MIB
_MOST_IN_A_FOLDER = 500
_QUOTED = re.compile(r"""["']([^"'\n{}]{1,1000})["']""")
_QUOTED_RUN = re.compile(rf"{_QUOTED.pattern}(?:\s*[,/]\s*{_QUOTED.pattern})*")


def _small(files: Iterable[Path], endings: tuple[str, ...]) -> Iterator[Path]:
    for file in files:
        if file.name.lower().endswith(endings) and os.path.isfile(file) and os.path.getsize(file) <= _LARGEST:
            yield file


def _in_folder(folder: Path) -> Iterator[Path]:
    files = (Path(parent, name) for parent, _, found in os.walk(folder) for name in sorted(found))
    visible = (file for file in files if "/." not in f"/{file.relative_to(folder)}")
    return itertools.islice(_small(visible, _OF_A_WORKFLOW), _MOST_IN_A_FOLDER)


def _local_modules(folders: Iterable[Path]) -> Iterator[Path]:
    """The user's own modules that the Snakefile has imported."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    starts = tuple(os.path.join(folder, "") for folder in folders)
    for file in (Path(file) for file in files if isinstance(file, str) and file.startswith(starts)):
        if not (is_installed(file) or file.is_relative_to(Path(__file__).parents[1])):
            yield file


def _learn_secrets_in(file: Path) -> None:
    """Have a config file's own secrets masked. The config lacks those that an option has overridden."""
    import yaml

    if file.suffix.lower() in (".yaml", ".yml", ".json"):
        with suppress(yaml.YAMLError, ValueError):
            secrets.learn_secrets({"file": yaml.safe_load(file.read_bytes())})


def _kept(files: Iterable[Path], workdir: Path, logbook: Logbook) -> dict[str, str]:
    checksums = {}
    for code in map(Code.read, dict.fromkeys(files)):
        if code.checksum:
            keep_copy(code, logbook)
            checksums[os.path.relpath(code.location, workdir)] = code.checksum
    return checksums


def _paths_spelled_in(snakefile: Path) -> Iterator[str]:
    """Its quoted texts, and each run of them as one path, as in `os.path.join("meta", "samples.tsv")`."""
    for run in _QUOTED_RUN.finditer(snakefile.read_text(errors="replace")):
        parts = _QUOTED.findall(run[0])
        yield from parts
        yield os.path.join(*parts)


def _may_be_a_secret(file: Path) -> bool:
    """Whether a table is named like a credential, or is a text of one word, as a password file is."""
    is_one_word = file.suffix.lower() == ".txt" and len(file.read_bytes().split()) == 1
    return is_one_word or is_secret(file.stem, "any text")


def _sort_files(
    workflow: WorkflowFacts, workdir: Path, is_written: Callable[[Path], bool]
) -> tuple[list[Path], list[Path]]:
    """The workflow's code, and its config files and sample sheets. A file that may be a secret is neither."""
    snakefiles = [real(file) for file in workflow.snakefiles if os.path.isfile(file)]
    snakefiles = [file for file in snakefiles if not file.is_relative_to(real(ASSETS / "rules"))]
    home = real(workflow.snakefiles[0]).parent
    in_folders = [file for name in _USUAL_FOLDERS for file in _in_folder(home / name)]

    spelled = [
        *texts_in(workflow.config, depth=6),
        *(text for file in snakefiles for text in _paths_spelled_in(file)),
    ]
    named = (Path(os.path.normpath(folder / text)) for text in spelled for folder in {workdir, home})
    tables = [
        file for file in _small(named, _TABLES) if file.is_relative_to(workdir) and not is_written(file)
    ]
    tables += _small(in_folders, _TABLES)
    tables = [file for file in tables if not any(file.is_relative_to(home / name) for name in _DECLARATIONS)]

    config_files = [
        *map(real, workflow.config_files),
        *(file for file in tables if not _may_be_a_secret(file)),
    ]
    code = [*snakefiles, *_local_modules({workdir, home}), *in_folders]
    return [file for file in code if file not in tables and file not in config_files], config_files


def keep_workflow(
    workflow: WorkflowFacts, workdir: Path, logbook: Logbook, is_an_output: Callable[[Path], bool]
) -> None:
    """Put the Snakefiles, what they need, and the masked config into the logbook."""

    def is_written(file: Path) -> bool:
        return is_an_output(file) or bool(logbook.note(file))

    code, config_files = _sort_files(workflow, workdir, is_written)
    for file in config_files:
        _learn_secrets_in(file)
    config = Code("config.json", serialize_readable(secrets.mask(jsonable(workflow.config))))
    # It is as private as the most private file that it comes from.
    mode = reduce(operator.and_, (os.stat(file).st_mode for file in workflow.config_files), 0o666)
    logbook.add_code(str(config.checksum), config.content or b"", mode)
    run = WorkflowRun(
        started=history.now().isoformat(),
        workdir=str(workdir),
        snakefile=os.path.relpath(real(workflow.snakefiles[0]), workdir),
        snakemake_version=workflow.snakemake_version,
        arguments=workflow.arguments,
        code=_kept(code, workdir, logbook),
        config_files=_kept(config_files, workdir, logbook),
        config=str(config.checksum),
    )
    logbook.add_run(run)
