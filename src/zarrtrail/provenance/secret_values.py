"""The values of credentials: finding them in a config or the environment, and again in any text."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from zarrtrail.provenance.secret_looks import Span, is_secret, is_secret_entry, secret_spans, spans_in_code

# From this length on, a secret does not turn up inside another word by chance.
_LONG = 8
# Such a value says nothing, and looking for it would mask ordinary parameters.
_TOO_COMMON = re.compile(r".?|\d\d|\*+|true|false|yes|no|on|off|none|null", re.IGNORECASE)
_SMALL_NUMBERS = re.compile(r"-?\d{1,5}(?:[.,]\d{1,5})*")
_WORD_START = r"(?:(?<!\w)|(?<=%[0-9A-Fa-f]{2})|(?<=(?<![\w-])-[A-Za-z]))"
# A short secret inside one of these is there by chance: a time, a checksum, an ISCC, a decimal, an escape.
_ONE_WORD = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?|\d\d:\d\d:\d\d"
    r"|\b[a-z0-9-]+:[0-9a-f]{32,}|ISCC:[A-Z2-7]+|\d+(?:\.\d+)+|%[0-9A-Fa-f]{2}"
)


def _by_looks(text: str) -> Iterator[str]:
    for start, end in secret_spans(text):
        found = text[start:end].strip("\"'")
        yield found
        yield unquote(found)


def _in_addresses(text: str) -> Iterable[str]:
    """The passwords and signatures in the URLs of a text."""
    return _by_looks(text) if "://" in text else ()


def _named(value: Any, name: str, is_marked: bool, seen: set[tuple[int, str, bool]]) -> Iterator[str]:
    if isinstance(value, str):
        yield from _in_addresses(value)
    if not isinstance(value, Mapping | list | tuple):
        if is_marked and isinstance(value, str | int | float):
            yield str(value)
        return
    visit = (id(value), name, is_marked)
    if visit in seen:  # YAML's aliases can make a config endless
        return
    seen.add(visit)
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _named(item, str(key), is_marked or is_secret_entry(value, key, name), seen)
    else:
        for item in value:
            yield from _named(item, name, is_marked, seen)


def _worth_seeking(values: Iterable[str]) -> frozenset[str]:
    stripped = (value.strip() for value in values)
    return frozenset(value for value in stripped if not _TOO_COMMON.fullmatch(value))


def secrets_in(value: Any) -> frozenset[str]:
    """The credentials in a config or a step: what its keys call one, and the passwords in its URLs."""
    return _worth_seeking(_named(value, "", False, set()))


def secrets_in_command(command: Any) -> frozenset[str]:
    """The credentials that a command shows for what they are, as in `--password VALUE`."""
    text = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
    return _worth_seeking(_by_looks(text))


def _is_path(value: str) -> bool:
    """Whether a value is a path, though perhaps of something that a job is still to make."""
    if os.path.exists(value):
        return True
    first_folder = re.match(r"/?[^/]+/", value)
    return first_folder is not None and os.path.isdir(first_folder[0])


def _is_secret_variable(name: str, value: str, is_declared: bool) -> bool:
    if is_secret(name, value):
        # GOOGLE_APPLICATION_CREDENTIALS names a file, but a password may equal a folder's name.
        return not (os.path.isabs(value) and os.path.exists(value))
    return is_declared and not (_SMALL_NUMBERS.fullmatch(value) or _is_path(value))


@lru_cache(maxsize=2)
def _in_variables(variables: tuple[tuple[str, str], ...], declared: frozenset[str]) -> frozenset[str]:
    found: list[str] = []
    for name, value in variables:
        found += _in_addresses(value)
        if _is_secret_variable(name, value, name in declared):
            found.append(value)
    return _worth_seeking(found)


def secrets_in_environment(declared: Iterable[str] = ()) -> frozenset[str]:
    """The credentials in the environment. A `declared` variable holds one whatever its name."""
    return _in_variables(tuple(os.environ.items()), frozenset(declared))


def _spellings(character: str) -> str:
    """A pattern for one character as it is, or as a shell, a URL, JSON or Python would spell it."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    literal = {character, f"\\{character}", json.dumps(character)[1:-1]}
    if character == "'":
        literal |= {"'\"'\"'", "'\\''"}
    if character == " ":
        literal.add("+")
    longest_first = sorted(literal, key=len, reverse=True)
    return f"(?:(?i:{encoded})|{'|'.join(map(re.escape, longest_first))})"


@lru_cache(maxsize=4096)
def _pattern(secret: str) -> re.Pattern[str]:
    spelled = "".join(map(_spellings, secret))
    return re.compile(spelled if len(secret) >= _LONG else rf"{_WORD_START}{spelled}(?!\w)")


def _is_by_chance(span: Span, text: str) -> bool:
    words = (found.span() for found in _ONE_WORD.finditer(text))
    return any(word != span and word[0] <= span[0] and span[1] <= word[1] for word in words)


def value_spans(text: str, secrets: Iterable[str]) -> Iterator[Span]:
    """Where a text holds these secrets. A short one must be a whole word, or follow an option like `-p`."""
    for secret in secrets:
        for found in _pattern(secret).finditer(text):
            if len(secret) >= _LONG or not _is_by_chance(found.span(), text):
                yield found.span()


def secrets_in_code(code: str) -> frozenset[str]:
    """The credentials that a script spells out. A placeholder or a variable is none."""
    found = (code[start:end].strip("\"'") for start, end in spans_in_code(code))
    return _worth_seeking(value for value in found if not re.search(r"[{}]|^[$%<]", value))
