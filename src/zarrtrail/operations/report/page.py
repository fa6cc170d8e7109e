"""The report as one HTML file."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from zarrtrail.records.outcome import Summary
from zarrtrail.store.workers import Workers


def render_page(summary: Summary, stores: Sequence[Path], workers: Workers) -> str:
    """`stores[i]` is where `summary.artifacts[i]` lies."""
    lines = [f"{p.path}: {p.message}" for p in summary.problems]
    lines += [f"{o.path}: {o.result}, {o.reason}" for o in summary.artifacts]
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f'<!doctype html><meta charset="utf-8"><title>zarrtrail report</title><ul>{items}</ul>'
