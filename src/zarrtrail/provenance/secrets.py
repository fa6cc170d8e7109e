"""Masking of credentials, before a step is written into data that gets shared.

A masked parameter is lost to whoever repeats the step, so only what is surely a secret is masked.
"""

import logging
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

logger = logging.getLogger(__name__)

MASK = "***"

# A name says what its value is in its last word: `api_token` is a token, and `token_size` is a size.
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|(?:^|_)secrets?|authorization"
    r"|(?:api|access|account|private|secret|session)_?key"
    r"|(?:^|_)(?:db|pg|mysql|omero|user|admin|login|s?ftp|smtp|ssh|proxy)_?(?:pass|pwd))(?:_value|_?\d)?$"
)
_SECRET_IF_TEXT = re.compile(r"(?:^|_|api|auth|access)(?:token|credentials?|basic_auth)(?:_value|_?\d)?$")
_MODEL_TOKEN = re.compile(
    r"(?:^|_)(?:cls|class|pad|mask|sep|unk|bos|eos|start|end|stop|special|patch|image|register|per|split)_token$"
)
_PLAINLY_NO_SECRET = re.compile(r"""["']?(?:|\$\{?[A-Z_]+\}?|(?i:true|false|none|null))["']?""")
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s"'&;]+)"""
_NAMED_IN_TEXT = (
    re.compile(rf"(?<![\w.-])(?P<name>[\w.-]{{1,64}})(?:=|[\"']:\s*)(?={_VALUE})"),
    re.compile(rf"(?<!\S)--?(?P<name>[\w.-]{{1,64}})[ \t]+(?!-)(?={_VALUE})"),
)
_BARE_IN_TEXT = re.compile(
    r"(?<=://)(?:[^/\s:@]*:(?P<password>[^/\s]+)|(?P<key>[^/\s:@]{20,}))(?=@)"
    r"|[?&](?:(?:x-amz-|x-goog-)?signature=|(?:sig|key)=(?=[^&\s]{16}))(?P<signature>[^&\s\"']+)"
    r"|\b(?:authorization: *(?:bearer|basic|token) +|x-api-key: *|bearer +(?=\S{16}))(?P<header>[\w.~+/=-]+)"
    r"|\bcurl\b[^|;]{0,500}?\s(?:-u|--user)[ =][^\s:]+:(?P<login>\S+)"
    r"|\b(?P<known>(?-i:(?:gh[pousr]_|hf_|sk-)[A-Za-z0-9]{30,}|A[KS]IA[0-9A-Z]{16}"
    r"|(?:github_pat_|glpat-|xox[abp]-|sk-(?:proj|ant)-)[\w-]{20,}))",
    re.IGNORECASE,
)
_NEVER_MASKED = ("name", "category", "snakemake:rule", "started", "ended")


def is_secret(name: str, value: Any) -> bool:
    """Whether a value under this name is surely a credential."""
    words = re.sub("(?<=[a-z])(?=[A-Z])|[.: -]", "_", name).lower()
    if isinstance(value, bool | None) or (isinstance(value, str) and _PLAINLY_NO_SECRET.fullmatch(value)):
        return False
    if _SECRET_NAME.search(words):
        return True
    is_text = isinstance(value, str) and not re.fullmatch(r"[\d.]{1,6}", value)
    return is_text and bool(_SECRET_IF_TEXT.search(words)) and not _MODEL_TOKEN.search(words)


@lru_cache(maxsize=1024)  # the steps on a plate's nodes share most of their text
def mask_text(text: str) -> str:
    """A command or a URI without its credentials."""
    named = (found for pattern in _NAMED_IN_TEXT for found in pattern.finditer(text))
    spans = [found.span("value") for found in named if is_secret(found["name"], found["value"])]
    spans += [found.span(found.lastgroup or 0) for found in _BARE_IN_TEXT.finditer(text)]
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _named_secrets(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _named_secrets(item, secret or is_secret(name, item))
    elif isinstance(value, list):
        for item in value:
            yield from _named_secrets(item, secret)
    elif secret and isinstance(value, str | int) and len(str(value)) > 5:
        yield str(value)


def mask(value: Any) -> Any:
    """A JSON value without its credentials. One that is named anywhere is masked everywhere."""
    named = sorted(set(_named_secrets(value)), key=len, reverse=True)

    def masked(name: Any, item: Any) -> Any:
        if name == "checksum":
            return item
        if isinstance(name, str) and is_secret(name, item):
            return MASK
        if isinstance(item, Mapping):
            return {key: masked(key, inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [masked(_as_flag(*pair), pair[1]) for pair in zip((None, *item), item, strict=False)]
        if not isinstance(item, str):
            return item
        for secret in named:
            item = item.replace(secret, MASK)
        return mask_text(item)

    return masked(None, value)


def _as_flag(word: Any, following: Any) -> str | None:
    """A word of a command, if it is the option that names the following one."""
    is_flag = isinstance(word, str) and re.fullmatch(r"--?[\w.-]+", word)
    return word if is_flag and not str(following).startswith("--") else None


def mask_step(step: dict[str, Any]) -> dict[str, Any]:
    """A step without its credentials. What names the step and its software is left alone."""
    masked: dict[str, Any] = mask(step) | {key: step[key] for key in _NEVER_MASKED if key in step}
    if isinstance(software := step.get("software"), dict):
        masked["software"] |= {key: software[key] for key in ("name", "version") if key in software}
    return masked


def warn_of_masking(given: Any, masked: Any, key: str = "") -> None:
    """Name each key that lost something."""
    if isinstance(given, Mapping) and isinstance(masked, Mapping):
        for name, item in given.items():
            warn_of_masking(item, masked[name], f"{key}.{name}" if key else name)
    elif given != masked:
        logger.warning("%s holds a secret, which is recorded as %s", key, MASK)
