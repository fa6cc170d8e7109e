"""What it costs to search many results, and to read and export a long history."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import zarrtrail
from data import write_image, write_labels
from harness import ZARRTRAIL, Bench, Work, remove, require
from plates import SMALL
from tables import at_most, seconds, table, untargeted
from zarrtrail.models.logbook import Page
from zarrtrail.provenance.logbook import Logbook

_SAMPLE = "SAMPLE"
_RESULTS_OF_A_SAMPLE = 5


def _one_sample(folder: Path) -> Path:
    """Really record three stores and two tables, each made from the last. Returns their folder."""
    results = folder / "results"
    read = folder / f"{_SAMPLE}.zarr"
    write_image(read, SMALL, 0)
    for name in ("convert", "correct", "segment"):
        store = results / f"{_SAMPLE}-{name}.zarr"
        with zarrtrail.step(name, inputs=read, outputs=store, parameters={"sample": _SAMPLE, "sigma": 2}):
            shutil.copytree(read, store)
            if name == "segment":
                write_labels(store, SMALL, 0, 1)
        read = store
    for name in ("measure", "summarize"):
        file = results / f"{_SAMPLE}-{name}.csv"
        with zarrtrail.step(name, inputs=read, outputs=file):
            file.write_text(name)
        read = file
    return results


def _copy_sample(template: Path, results: Path, sample: str) -> None:
    """Copy the results under another sample's name. The chunks stay behind, so none can be read."""
    for document in template.glob("*.zarr/**/.z*"):
        copy = results / str(document.relative_to(template)).replace(_SAMPLE, sample)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(document.read_text().replace(_SAMPLE, sample))
    original, logbook = Logbook(template / "zarrtrail"), Logbook(results / "zarrtrail")
    earlier: tuple[str, ...] = ()
    for note in sorted(original.notes(), key=lambda note: note.recorded):
        page = json.loads(json.dumps(original.page(note.page).to_dict()).replace(_SAMPLE, sample))
        earlier = (logbook.add_page(Page.from_dict(page | {"after": earlier})),)
        path = note.path.replace(_SAMPLE, sample)
        logbook.set_note(note.model_copy(update={"path": path, "page": earlier[0]}))
        (results / path).write_text("table")


def find(bench: Bench) -> str:
    """Searching"""
    template = _one_sample(bench.folder / "template")
    counts = bench.scale((5000, 50_000), (10, 20))
    works = []
    for count in counts:
        for number in range(count // _RESULTS_OF_A_SAMPLE):
            _copy_sample(template, bench.folder / str(count), f"s{number}")
        works.append(Work([*ZARRTRAIL, "find", bench.folder / str(count), "--param", "sample=s1"]))
    few, many = bench.time(*works)
    for done in (few, many):
        require(len(done.output.splitlines()) == _RESULTS_OF_A_SAMPLE, "one sample's results were found")
    rows = [
        [f"`find` among {counts[0]:,} results", *at_most(2, " s").judge(few.seconds)],
        [f"`find` among {counts[1]:,} results", *untargeted(seconds(many.seconds))],
        ["Their ratio", *at_most(12).judge(many.seconds / few.seconds)],
    ]
    return table(["Work", "Figure", "Target", "Verdict"], rows, "Of five results, three are stores.")


def _with_long_history(store: Path, count: int) -> Path:
    """A store on which that many steps have worked in place."""
    write_image(store, SMALL, 0)
    zarrtrail.record(store, "tool", "1", name="step", inputs=store, parameters={"number": 0})
    attributes = json.loads((store / ".zattrs").read_text())
    (recorded,) = attributes["provenance:steps"]
    start = datetime(2026, 1, 1, tzinfo=UTC)
    attributes["provenance:steps"] = [
        recorded
        | {"parameters": {"number": n}, "zarrtrail:recorded": (start + timedelta(minutes=n)).isoformat()}
        for n in range(count)
    ]
    (store / ".zattrs").write_text(json.dumps(attributes))
    return store


def long_history(bench: Bench) -> str:
    """A long history"""
    counts = bench.scale((1000, 10_000), (2, 4))
    stores = [_with_long_history(bench.folder / f"{count}.zarr", count) for count in counts]
    copy = bench.folder / "copy.zarr"
    commands = {
        "`export`": lambda store: ["export", store, "-o", copy],
        "`log --methods`": lambda store: ["log", store, "--methods"],
        "`diff`": lambda store: ["diff", store, store],
        "`find`": lambda store: ["find", store, "--param", "number=1"],
    }
    rows = []
    for name, words in commands.items():
        few, many = bench.time(*(Work([*ZARRTRAIL, *words(s)], lambda: remove(copy)) for s in stores))
        ratio = at_most(12).judge(many.seconds / few.seconds)
        rows.append([name, seconds(few.seconds), seconds(many.seconds), *ratio])
    return table(["Work", *(f"{count:,} steps" for count in counts), "Ratio", "Target", "Verdict"], rows)
