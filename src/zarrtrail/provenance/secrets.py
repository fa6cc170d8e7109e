"""Masking of values that look like credentials, before they are written into data that gets shared."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "***"

_WORDS = (
    r"pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth(?:orization)?"
    r"|(?:api|access|private|secret)[_-]?key"
)
_SECRET_NAME = re.compile(rf"(?:^|[_.-])(?:pg|db|my)?(?:{_WORDS})(?:$|[_.-])")
_HARMLESS_NAME = re.compile(
    r"(?:high|low|band|first|second|single|multi|two)[_-]?pass|[_-](?:file|path|dir)$"
)
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s"'&;]+)"""
_NAMED_IN_TEXT = (
    re.compile(rf"(?<![\w.-])(?P<name>[\w.-]{{1,64}})(?:=|[\"']:\s*)(?={_VALUE})"),
    re.compile(rf"(?<!\S)--?(?P<name>[\w.-]{{1,64}})[ \t]+(?!-)(?={_VALUE})"),
)
_BARE_IN_TEXT = re.compile(
    r"(?<=://)(?:[^/\s:@]*:(?P<password>[^/\s]+)|(?P<key>[^/\s:@]{20,}))(?=@)"
    r"|[?&](?:sig|signature|x-amz-signature|x-goog-signature|key)=(?P<signature>[^&\s\"']+)"
    r"|\b(?:bearer|authorization: *basic|authorization: *token|x-api-key:) +(?P<header>[\w.~+/=-]+)"
    r"|(?<!\S)(?:-u|--user)[ =][^\s:]+:(?P<login>(?!\d+(?!\S))\S+)"
    r"|\b(?P<known>(?-i:(?:gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|sk-)[\w-]{20,}|A[KS]IA[0-9A-Z]{16}))",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _NAMED_IN_TEXT:
        yield from (found.span("value") for found in pattern.finditer(text) if is_secret_name(found["name"]))
    yield from (found.span(found.lastgroup or 0) for found in _BARE_IN_TEXT.finditer(text))


def _named_secrets(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _named_secrets(item, secret or is_secret_name(name))
    elif isinstance(value, list):
        for item in value:
            yield from _named_secrets(item, secret)
    elif secret and isinstance(value, str | int) and len(str(value)) > 5:
        yield str(value)


def mask_text(text: str) -> str:
    pieces, done = [], 0
    for start, end in sorted(_secret_spans(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def mask(value: Any) -> Any:
    """A JSON value without its credentials. One that is named anywhere is masked everywhere."""
    named = sorted(set(_named_secrets(value)), key=len, reverse=True)

    def masked(item: Any) -> Any:
        if isinstance(item, Mapping):
            hide = [key for key, v in item.items() if is_secret_name(key) and not isinstance(v, bool | None)]
            return {key: MASK if key in hide else masked(inner) for key, inner in item.items()}
        if isinstance(item, list):
            follows_flag = [_is_secret_flag(earlier) for earlier in (None, *item)]
            return [MASK if hide else masked(inner) for inner, hide in zip(item, follows_flag, strict=False)]
        if not isinstance(item, str):
            return item
        for secret in named:
            item = item.replace(secret, MASK)
        return mask_text(item)

    return masked(value)


def _is_secret_flag(item: Any) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"--?[\w.-]+", item)) and is_secret_name(item)
