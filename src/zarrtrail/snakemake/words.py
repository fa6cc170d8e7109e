"""The words of a command that may be paths or globs."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from string import Formatter
from typing import Any

_SEPARATORS = re.compile(r"""[\s;&|()<>="'`]+""")
_LIST_SEPARATORS = re.compile(r"[,:]")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")
_WORKING_FOLDER = re.compile(r"\$PWD\b|\$\{PWD\}|\$\(pwd\)|`pwd`")
_SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")
_BRACES = re.compile(r"\{[^{}]*\}")
_DOT_COMMAND = re.compile(r"(^|[;&|(\n])\s*\.\s")  # `. script.sh` names no folder
# Sums, and quoted texts. Those after `-c` are scripts of a shell.
_SUM_OR_QUOTED = re.compile(r"""(-\w*c\s+)?(\(\(.*?\)\)|'[^']*'|"[^"]*")""")
_LONE_STAR = re.compile(r"(?<=[\s('\"])\*(?=[\s)'\"])")
_NESTING = 3


def filled_in(template: str, values: Mapping[str, Any]) -> str:
    """A command with its placeholders filled in. One whose value is not known stays as it is."""
    formatter = Formatter()
    try:
        pieces = list(formatter.parse(template))
    except ValueError:  # a text with a lone brace is no template
        return template
    text = ""
    for literal, field, spec, _ in pieces:
        text += literal
        if field is not None:
            try:
                text += _spelled(formatter.get_field(field, (), values)[0], quoted=spec == "q")
            except (AttributeError, LookupError, TypeError, ValueError):
                text += f"{{{field}}}"
    return text


def _spelled(value: Any, *, quoted: bool) -> str:
    items = value if isinstance(value, list | tuple | set) else [value]
    return " ".join(shlex.quote(str(item)) if quoted else str(item) for item in items)


def _pieces(text: str, depth: int) -> Iterator[str]:
    """The words as a shell splits them, and those of each quoted script among them."""
    yield from _SEPARATORS.split(text)
    with suppress(ValueError):  # not every text has its quotes in pairs
        shell = shlex.shlex(text, posix=True, punctuation_chars=True)
        shell.whitespace_split = True
        shell.commenters = ""
        for word in list(shell):
            yield word
            yield word.partition("=")[2]
            if depth and word != text and _SEPARATORS.search(word):
                yield from _pieces(word, depth - 1)


def _without_times_signs(command: str) -> str:
    """A command without each lone `*` in a sum, an awk program or a query, which is no glob."""
    return _SUM_OR_QUOTED.sub(lambda found: found[0] if found[1] else _LONE_STAR.sub(" ", found[0]), command)


def words_in(command: str) -> list[str]:
    """Each word of a command that could name a file. A variable or a pair of braces in it becomes `*`."""
    command = _DOT_COMMAND.sub(r"\1 ", _WORKING_FOLDER.sub(".", _without_times_signs(command)))
    words = []
    for piece in (*_pieces(command, _NESTING), *_pieces(_SUBSTITUTION.sub("${X}", command), _NESTING)):
        piece = piece.removeprefix("file://")
        unknown = _BRACES.sub("\0", _VARIABLE.sub("\0", piece))
        is_all_unknown = not unknown.strip("\0/*" if "\0" in unknown else "/")
        if "://" in piece or is_all_unknown:
            continue
        word = re.sub("\0+", "*", unknown)
        words += [word, *(part for part in _LIST_SEPARATORS.split(word) if part.strip("*/"))]
        if unknown.startswith("\0/"):  # the variable may be the working folder
            words.append(f"{word[2:]}*")
    return list(dict.fromkeys(words))


def is_glob(word: str) -> bool:
    return any(character in word for character in "*?[")
