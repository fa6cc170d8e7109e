"""The programs that a shell command starts."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

# These words come before the program that does the work.
_LEADING = re.compile(
    r"\w+=.*|-.*|\d+\w?|[{}!]|if|then|else|elif|do|while|until|time|env|nice|nohup|exec|command|timeout"
    r"|srun|mpirun|mpiexec|xvfb-run|stdbuf"
)
_RUNNERS = ("uv", "pixi", "poetry", "conda", "mamba", "micromamba")  # as in `uv run PROGRAM`
_SHELL_WORDS = frozenset(
    {"for", "done", "fi", "case", "esac", "set", "export", "cd", "source", "exit", "test"}
)
_SHELLS = ("sh", "bash", "zsh", "dash")
_INTERPRETER = re.compile(r"python[\d.]*|Rscript|julia|perl|sh|bash|zsh|dash")
# A rule that runs anything else uses these only to tidy up around it.
_HOUSEKEEPING = re.compile(
    r"cp|mv|rm|rmdir|ln|mkdir|mktemp|touch|chmod|echo|printf|cat|tee|ls|find|sleep|true|false|date|dirname"
    r"|basename|realpath|rsync|head|tail|wc|seq|xargs"
)
_NESTING = 3


class Invocation(NamedTuple):
    """One program with its arguments."""

    program: str
    arguments: tuple[str, ...]
    folder: str = "."  # where an earlier `cd` of the command has led

    @property
    def name(self) -> str:
        return PurePath(self.program).name

    @property
    def is_python(self) -> bool:
        return self.name.startswith("python") and self.is_interpreter

    @property
    def is_interpreter(self) -> bool:
        return bool(_INTERPRETER.fullmatch(self.name))

    @property
    def is_housekeeping(self) -> bool:
        return bool(_HOUSEKEEPING.fullmatch(self.name))

    def option(self, letter: str) -> str | None:
        """What follows an interpreter's own option, such as `-m` or `-c`."""
        for word, value in zip(self.arguments, self.arguments[1:], strict=False):
            if re.fullmatch(rf"-[A-Za-z]*{letter}", word):
                return value
            if "." in word and not word.startswith("-"):  # the script, whose own options follow
                break
        return None


def _without_leading_words(words: Sequence[str]) -> Sequence[str]:
    while words:
        if (words[0] in _RUNNERS and list(words[1:2]) == ["run"]) or words[0] in (
            "-n",
            "-p",
            "--name",
            "--prefix",
        ):
            words = words[2:]
        elif _LEADING.fullmatch(words[0]):
            words = words[1:]
        else:
            break
    return words


def invocations_of(words: Sequence[str], depth: int = _NESTING) -> Iterator[Invocation]:
    """The program that some words start. For `sh -c`, those that its script starts."""
    words = _without_leading_words(words)
    if not words or words[0] in _SHELL_WORDS:
        return
    found = Invocation(words[0], tuple(words[1:]))
    script = found.option("c") if found.name in _SHELLS else None
    if script and depth:
        yield from invocations_in(script, depth - 1)
    elif re.fullmatch(r"\w[\w.+-]*", found.name):
        yield found


def _simple_commands(command: str) -> Iterator[list[str]]:
    # What a here-document holds is no command.
    command = re.sub(r"(?ms)<<-?\s*['\"]?(\w+)['\"]?(.*?)$.*?^\s*\1$", r"\2", command.replace("\\\n", " "))
    shell = shlex.shlex(re.sub(r"(?m)^\s*#.*", "", command), posix=True, punctuation_chars="();|&\n")
    shell.whitespace = " \t\r"
    shell.whitespace_split = True
    shell.commenters = ""
    words: list[str] = []
    with suppress(ValueError):  # not every command has its quotes in pairs
        for word in shell:
            if word and not word.strip("();|&\n"):
                yield words
                words = []
            else:
                words.append(word)
    yield words


def invocations_in(command: str, depth: int = _NESTING) -> Iterator[Invocation]:
    """Each program that a shell command starts, in the order in which it names them."""
    folder = "."
    for words in _simple_commands(command):
        if words[:1] == ["cd"]:
            folder = os.path.join(folder, *words[1:2])
        for found in invocations_of(words, depth):
            yield found._replace(folder=os.path.join(folder, found.folder))
