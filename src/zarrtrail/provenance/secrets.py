"""Masking of credentials, before a step is written into data that gets shared.

A credential is known by its looks, or by its value. The values are those in the environment, and those
that `learn_secrets` has found in this process.
"""

import logging
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from zarrtrail.provenance.secret_looks import Span, is_secret, is_secret_entry, secret_spans
from zarrtrail.provenance.secret_values import (
    secrets_in,
    secrets_in_code,
    secrets_in_command,
    secrets_in_environment,
    value_spans,
)

logger = logging.getLogger(__name__)

MASK = "***"

# What names a step, and what we work out ourselves. Checks and lineage rest on these.
_KEPT_IN_STEP = (
    "name",
    "category",
    "category_terms",
    "started",
    "ended",
    "status",
    "snakemake:rule",
    "snakemake:version",
    "zarrtrail:bears_on",
    "zarrtrail:earlier",
    "zarrtrail:effects",
    "zarrtrail:format",
    "zarrtrail:left_out",
    "zarrtrail:packages",
    "zarrtrail:recorded",
    "zarrtrail:replaces",
    "zarrtrail:scope",
    "zarrtrail:slurm_job_id",
    "zarrtrail:workflow",
)
_KEPT_IN_SOFTWARE = ("name", "version")
_KEPT_IN_REFERENCE = (
    "path",
    "checksum",
    "type",
    "format",
    "zarrtrail:chunks",
    "zarrtrail:count",
    "zarrtrail:identities",
    "zarrtrail:images",
    "zarrtrail:node",
    "zarrtrail:scenes",
)
_REFERENCES = (
    "inputs",
    "outputs",
    "environment",
    "snakemake:snakefile",
    "zarrtrail:also_given",
    "zarrtrail:config_file",
)

MASK_IN_CODE = "REDACTED"  # YAML would take asterisks for an alias

_learnt: set[str] = set()


def learn_secrets(config: Mapping[str, Any] | None, envvars: Iterable[str] = ()) -> None:
    """Mask the credentials of a workflow from now on, wherever their values turn up.

    `envvars` are the names of the environment variables that the workflow declares.
    """
    _learnt.update(secrets_in(config), secrets_in_environment(envvars))


def _known() -> frozenset[str]:
    return secrets_in_environment() | _learnt


def _masked_spans(text: str, spans: Iterable[Span], mask: str = MASK) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], mask]
        done = max(done, end)
    return "".join(pieces) + text[done:]


@lru_cache(maxsize=1024)  # the steps on a plate's nodes share most of their text
def _mask_text(text: str, known: frozenset[str]) -> str:
    return _masked_spans(text, [*secret_spans(text), *value_spans(text, known)])


def _mask_uri(uri: str, known: frozenset[str]) -> str:
    masked = _mask_text(uri, known)
    scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(//)?", uri)
    if masked == uri or not scheme:
        return masked
    if not masked.startswith(scheme[0]):
        masked = scheme[0] + masked.split("://", 1)[-1]
    # A port must be a number, and a percent sign must start an escape.
    masked = re.sub(r"^([^/]*//[^/?#]*):\*\*\*(?=[/?#]|$)", r"\1", masked)
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", masked)


def mask_text(text: str) -> str:
    """A command or a message without its credentials."""
    return _mask_text(text, _known())


def mask_uri(uri: str) -> str:
    """A URI without its credentials. It stays a URI, even if all of it is a secret."""
    return _mask_uri(uri, _known())


def _is_option(word: Any) -> bool:
    return isinstance(word, str) and re.fullmatch(r"--?[\w.-]+", word) is not None


def _mask_list(items: list[Any], name: str, known: frozenset[str]) -> list[Any]:
    """Mask a list. It may be a command, in which an option names the word that follows it."""
    masked = []
    previous = None
    for item in items:
        is_argument = _is_option(previous) and not str(item).startswith("--")
        masked.append(MASK if is_argument and is_secret(str(previous), item) else _mask(item, name, known))
        previous = item
    return masked


def _mask_mapping(mapping: Mapping[Any, Any], name: str, known: frozenset[str]) -> dict[Any, Any]:
    masked: dict[Any, Any] = {}
    for key, item in mapping.items():
        masked_key = _mask(key, "", known)
        while masked_key in masked:  # two keys may differ in their secrets alone
            masked_key += "*"
        masked[masked_key] = MASK if is_secret_entry(mapping, key, name) else _mask(item, str(key), known)
    return masked


def _mask(value: Any, name: str, known: frozenset[str]) -> Any:
    """Mask any value. `name` is the key that it stands under."""
    if isinstance(value, Mapping):
        return _mask_mapping(value, name, known)
    if isinstance(value, list):
        return _mask_list(value, name, known)
    if isinstance(value, str):
        return _mask_text(value, known)
    return MASK if str(value) in known else value


def mask(value: Any) -> Any:
    """A JSON value without its credentials. One that is named anywhere is masked everywhere."""
    return _mask(value, "", _known() | secrets_in(value))


def _mask_field(fields: Mapping[str, Any], key: str, known: frozenset[str]) -> Any:
    value = fields[key]
    if is_secret(key, value):
        return MASK
    if key == "uri" and isinstance(value, str):
        return _mask_uri(value, known)
    return _mask(value, key, known)


def _mask_record(record: Any, kept: tuple[str, ...], known: frozenset[str]) -> Any:
    """One of the convention's objects, or a list of them. Its keys stay, so that it remains valid."""
    if isinstance(record, list):
        return [_mask_record(item, kept, known) for item in record]
    if not isinstance(record, Mapping):
        return _mask(record, "", known)
    return {key: record[key] if key in kept else _mask_field(record, key, known) for key in record}


def mask_step(step: dict[str, Any], also: frozenset[str] = frozenset()) -> dict[str, Any]:
    """A step without its credentials. `also` are more of them, such as those that other steps name."""
    known = _known() | secrets_in(step) | secrets_in_command(step.get("zarrtrail:command")) | also
    masked = {}
    for key, value in step.items():
        if key in _KEPT_IN_STEP:
            masked[key] = value
        elif key in ("software", "modules"):
            masked[key] = _mask_record(value, _KEPT_IN_SOFTWARE, known)
        elif key in _REFERENCES:
            masked[key] = _mask_record(value, _KEPT_IN_REFERENCE, known)
        else:
            masked[key] = _mask_field(step, key, known)
    return masked


def warn_of_masking(given: Any, masked: Any, key: str = "") -> None:
    """Name each key that lost something."""
    if isinstance(given, Mapping) and isinstance(masked, Mapping):
        for (name, item), (masked_name, masked_item) in zip(given.items(), masked.items(), strict=True):
            path = f"{key}.{masked_name}" if key else masked_name
            if name == masked_name:
                warn_of_masking(item, masked_item, path)
            else:
                warn_of_masking(name, masked_name, path)
    elif given != masked:
        logger.warning("%s holds a secret, which is recorded as %s", key, MASK)


def mask_code(code: bytes) -> bytes:
    """A script without its credentials. A name such as `password=args.password` holds none, and stays."""
    text = code.decode(errors="surrogateescape")
    known = _known() | secrets_in_code(text)
    return _masked_spans(text, value_spans(text, known), MASK_IN_CODE).encode(errors="surrogateescape")
