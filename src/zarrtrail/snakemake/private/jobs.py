"""The facts of one of Snakemake's jobs."""

import dataclasses
import functools
import inspect
import os
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from zarrtrail.snakemake.facts import JobFacts, JobFile, texts_in
from zarrtrail.snakemake.private.rules import is_cached
from zarrtrail.snakemake.private.versions import SnakemakeJob, recognising
from zarrtrail.snakemake.run_blocks import texts_in_code
from zarrtrail.snakemake.words import filled_in

_STAYS_PRIVATE = {
    "protected": "its rule declares it protected()",
    "storage_object": "it goes to remote storage, where its source is not",
}


def memory_of(resources: Any) -> int | None:
    """The bytes that a job has asked for."""
    megabytes = resources.get("mem_mb")
    return int(megabytes * 10**6) if isinstance(megabytes, int | float) and megabytes > 0 else None


def shadow_depth(job: SnakemakeJob) -> str | None:
    return str(job.rule.shadow_depth) if job.rule.shadow_depth else None


def _named(values: Any) -> dict[str, Any]:
    """A job's params by their names. Unnamed ones go by their position."""
    covered = {
        i for _, (start, end) in values._get_names() for i in range(start, start + 1 if end is None else end)
    }
    return {str(i): value for i, value in enumerate(values) if i not in covered} | dict(values.items())


def _has_own_endpoint(stored: Any) -> bool:
    endpoint = getattr(stored.provider.settings, "endpoint_url", None)
    return endpoint not in (None, os.environ.get("AWS_ENDPOINT_URL"))


def _file(file: Any) -> JobFile:
    flags = file.flags
    return JobFile(
        str(file),
        directory=bool(flags.get("directory")),
        update=bool(flags.get("update")),
        touch=bool(flags.get("touch")),
        temporary=bool(flags.get("temp")),
        remote=str(file.storage_object.query) if file.is_storage else None,
        has_own_endpoint=file.is_storage and _has_own_endpoint(file.storage_object),
        stays_private=next((reason for flag, reason in _STAYS_PRIVATE.items() if flags.get(flag)), None),
    )


def _outputs(job: SnakemakeJob) -> Iterator[JobFile]:
    for file, pattern in zip(job.output, job.rule.output, strict=True):
        output = dataclasses.replace(_file(file), fixed_tail=str(pattern).rpartition("}")[2])
        if is_cached(job.rule):
            cached = "it goes to Snakemake's cache, which other workflows share"
            output = dataclasses.replace(output, stays_private=cached)
        yield output


def _early_params(job: SnakemakeJob) -> tuple[Any, bool]:
    """The params of a job whose inputs may not exist yet, and whether some are lacking.

    They are computed aside, because the job would cache them.
    """
    expand = functools.partial(job.rule.expand_params, job.wildcards_dict, job.input, job.output, None)
    with suppress(Exception):  # the user's functions
        params = expand()[0]
        return params, "<TBD>" in (value for value in params if isinstance(value, str))
    with suppress(Exception):  # Snakemake itself reports a wrong wildcard
        return expand(omit_callable=True)[0], True
    return type(job.rule.params)(), True


def _commands(job: SnakemakeJob, params: Any) -> tuple[str, ...]:
    """A job's shell command, or the texts in its `run:` block, filled in as far as that is possible now."""
    action = inspect.unwrap(job.rule.run_func)
    own = {
        "input": job.input,
        "output": job.output,
        "wildcards": job.wildcards,
        "params": params,
        "log": job.log,
    }
    templates = [job.rule.shellcmd] if job.rule.shellcmd else []
    if job.rule.is_run:
        templates += texts_in_code(action.__code__)
    return tuple(filled_in(template, ChainMap(own, action.__globals__)) for template in templates)


def handler_facts(handlers: Iterable[FunctionType]) -> JobFacts:
    """The handlers that run after the last job, as one job with their texts as its commands."""
    commands = []
    for handler in handlers:
        texts = list(texts_in_code(handler.__code__))
        texts += texts_in(
            [handler.__globals__.get(name) for name in handler.__code__.co_names if name != "config"]
        )
        commands += [filled_in(text, handler.__globals__) for text in texts]
    return JobFacts("handlers", {}, {}, (), {}, (), commands=tuple(commands))


@recognising()
def facts_of(job: SnakemakeJob, *, early: bool = False) -> JobFacts:
    """The facts of a job. `early` says that it has yet to start."""
    params, lacks_params = _early_params(job) if early else (job.params, False)
    return JobFacts(
        rule=job.rule.name,
        wildcards=dict(job.wildcards_dict or {}),
        params=_named(params),
        inputs=tuple(map(_file, job.input)),
        named_inputs={
            name: tuple(map(str, value)) if isinstance(value, list) else (str(value),)
            for name, value in job.input.items()
        },
        outputs=tuple(_outputs(job)),
        commands=_commands(job, params),
        fixed_params=frozenset(texts_in(list(job.rule.params), depth=4)),
        lacks_params=lacks_params,
        logs=tuple(map(str, filter(None, (*job.log, job.benchmark)))),
    )


def will_repeat(job: SnakemakeJob, arguments: dict[str, Any]) -> bool:
    """Whether `benchmark: repeat()` will run this job's action again."""
    return (
        arguments["bench_iteration"] is not None and arguments["bench_iteration"] + 1 < job.benchmark_repeats
    )
