"""How a credential is known by its looks: by the name that it stands under, or by its form.

A masked parameter is lost to whoever repeats the step, so only what is surely a secret counts.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

Span = tuple[int, int]

_SERVICES = (
    "db|database|pg|postgres|mysql|mongo|redis|omero|server|user|admin|root|login|auth"
    "|s?ftp|smtp|e?mail|ssh|proxy"
)
# A name says what its value is in its last word: `api_token` is a token, and `token_size` is a size.
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)s?|(?:^|_)secrets?|authorization"
    r"|(?:api|access|account|private|secret|session)_?key|api_?keys"
    rf"|(?:^|_)(?:{_SERVICES})_?(?:pass|pwd?))(?:_value|_?\d)?$"
)
_SECRET_IF_TEXT = re.compile(
    r"(?:^|_|api|auth|access)(?:token|credentials?|basic_auth|web_?hook(?:_ur[il])?)(?:_value|_?\d)?$"
)
_SECRET_IF_COLLECTION = re.compile(
    r"(?:^|_)(?:credentials|web_?hooks?)$|^tokens$|(?:api|auth|access)_?tokens$"
)
_MODEL_TOKEN = re.compile(
    r"(?:^|_)(?:cls|class|pad|mask|sep|unk|bos|eos|start|end|stop|special|patch|image|register|per|split)_token$"
)
_PLAINLY_NO_SECRET = re.compile(r"""["']?(?:|\$\{?[A-Z_]+\}?|(?i:true|false|none|null))["']?""")
# Each name above has one of these in it. A config may list thousands of samples, so they are tried first.
_HINT = re.compile(r"pass|pw|secret|auth|key|token|credential|hook")
_SHORT_FOR_PASSWORD = ("pass", "pwd", "pw")
_PARTS_OF_A_LOGIN = ("user", "username", "login", "host")

_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s"'&;]+)"""
_NAMED_IN_TEXT = (
    re.compile(rf"(?<![\w.-])(?P<name>[\w.-]{{1,64}})(?:=|[\"']:\s*)(?={_VALUE})"),
    re.compile(rf"(?<!\S)--?(?P<name>[\w.-]{{1,64}})[ \t]+(?!-)(?={_VALUE})"),
)
_NAMED_IN_CODE = (
    re.compile(r"""(?<![\w-])(?P<name>[\w-]{1,64})["']?\]?\s*(?:=|:|<-)\s*(["'])(?P<value>[^"'\n]+)\2"""),
    re.compile(r"""(?<!\S)--(?P<name>[\w-]{1,64})[ =](?P<value>[^\s"'&;]+)"""),
    re.compile(r"""(?m)^\s*(?:export\s+)?(?P<name>[A-Z_]{1,64})=(?P<value>[^\s"'&;(]+)\s*$"""),
)
_BARE_IN_TEXT = re.compile(
    r"(?<=://)(?:[^/\s:@]*:(?P<password>[^/\s]+)|(?P<key>[^/\s:@]{20,}))(?=@)"
    r"|[?&](?:(?:x-amz-|x-goog-)?signature=|sig=(?=[^&\s]{8})|key=(?=[^&\s]{16}))(?P<signature>[^&\s\"']+)"
    r"|(?:://hooks\.[\w.-]+/services|/api/webhooks|\.webhook\.office\.com)/(?P<webhook>[\w/@.-]+)"
    r"|\b(?:authorization: *(?:bearer|basic|token) +|x-api-key: *|bearer +(?=\S{16}))(?P<header>[\w.~+/=-]+)"
    r"|\bcurl\b[^|;]{0,500}?\s(?:-u|--user)[ =][^\s:]+:(?P<login>[^\s;&|]+)"
    r"|\b(?:omero\b[^|;]{0,500}?\s-w|sshpass\s+-p)\s*(?P<option>\"[^\"]*\"|'[^']*'|[^\s;&|]+)"
    r"|\b(?P<known>(?-i:(?:gh[pousr]_|hf_|sk-)[A-Za-z0-9]{30,}|A[KS]IA[0-9A-Z]{16}"
    r"|(?:github_pat_|glpat-|xox[abp]-|sk-(?:proj|ant)-)[\w-]{20,}))",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])|[.: -]", "_", name).lower()


def is_secret(name: str, value: Any) -> bool:
    """Whether a value under this name is surely a credential."""
    if isinstance(value, bool | None) or (isinstance(value, str) and _PLAINLY_NO_SECRET.fullmatch(value)):
        return False
    words = _words(name)
    if _SECRET_NAME.search(words):
        return True
    if isinstance(value, Mapping | list | tuple):
        return bool(_SECRET_IF_COLLECTION.search(words))
    is_text = isinstance(value, str) and not re.fullmatch(r"[\d.]{1,6}", value)
    return is_text and bool(_SECRET_IF_TEXT.search(words)) and not _MODEL_TOKEN.search(words)


def is_secret_entry(mapping: Mapping[Any, Any], key: Any, parent: str) -> bool:
    """Whether an entry of a mapping is a credential. `parent` is the name of the mapping itself.

    `pass` alone is an ordinary word, but not under `omero`, nor beside `user`.
    """
    name = str(key)
    if not _HINT.search(f"{parent} {name}".lower()):
        return False
    if name.lower() in _SHORT_FOR_PASSWORD and any(part in mapping for part in _PARTS_OF_A_LOGIN):
        name = "password"
    value = mapping[key]
    return is_secret(name, value) or (bool(parent) and is_secret(f"{parent}_{name}", value))


def _spans(text: str, named: Iterable[re.Pattern[str]]) -> Iterator[Span]:
    """The values that these patterns find under a secret's name, and those whose form shows a credential."""
    for pattern in named:
        for found in pattern.finditer(text):
            if is_secret(found["name"], found["value"]):
                yield found.span("value")
    for found in _BARE_IN_TEXT.finditer(text):
        yield found.span(found.lastgroup or 0)


def secret_spans(text: str) -> Iterator[Span]:
    """Where a command or a URI holds something that looks like a credential."""
    return _spans(text, _NAMED_IN_TEXT)


def spans_in_code(code: str) -> Iterator[Span]:
    """Where code spells out a credential: as a text under a secret's name, or in a form that shows it."""
    return _spans(code, _NAMED_IN_CODE)
