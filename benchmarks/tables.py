"""Figures as Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

NOTHING = "-"


class Target(NamedTuple):
    bound: float
    is_least: bool
    unit: str

    def judge(self, value: float | None) -> list[str]:
        """The cells for the figure, the target and the verdict."""
        target = f"{'at least' if self.is_least else 'at most'} {self.bound:g}{self.unit}"
        if value is None:
            return [NOTHING, target, "not measured"]
        met = value >= self.bound if self.is_least else value <= self.bound
        return [f"{value:,.{0 if value >= 100 else 2}f}{self.unit}", target, "met" if met else "**missed**"]


def at_least(bound: float, unit: str = "x") -> Target:
    return Target(bound, True, unit)


def at_most(bound: float, unit: str = "x") -> Target:
    return Target(bound, False, unit)


def untargeted(figure: str) -> list[str]:
    return [figure, NOTHING, NOTHING]


def seconds(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.2f} s"


def table(columns: Sequence[str], rows: Sequence[Sequence[str]], note: str = "") -> str:
    lines = ("| " + " | ".join(row) + " |" for row in (columns, ["---"] * len(columns), *rows))
    return "\n".join(lines) + (f"\n\n{note}" if note else "")
