"""Time zarrtrail beside BIOMERO's reference helper and a bare floor, and print Markdown tables.

A full run needs Linux and about 10 GB of free space. The data is read from the page cache.
"""

import argparse
import compileall
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import zarrtrail
from cases import (
    calls,
    cost,
    file_operations,
    growth,
    histories,
    memory,
    modes,
    pipeline,
    remote,
    restore,
    serve,
    speed,
    viewer,
    wells,
)
from harness import HERE, Bench, BenchmarkError, earlier_build, run
from tables import seconds, table

CASES = {
    "six-steps": cost.six_steps,
    "one-volume": cost.one_volume,
    "idle-step": cost.idle_step,
    "small-jobs": cost.small_jobs,
    "small-fields": speed.small_fields,
    "report384": wells.report384,
    "calls": calls.calls,
    "large": speed.large,
    "small": speed.small,
    "floor180": speed.floor180,
    "growth": growth.growth,
    "dedupe": growth.dedupe,
    "find": histories.find,
    "long-history": histories.long_history,
    "memory": memory.memory,
    "one-image": memory.one_image,
    "restore": restore.restore,
    "restore180": restore.restore180,
    "export": restore.export,
    "serve": serve.serve,
    "viewer": viewer.viewer,
    "remote": remote.remote,
    "pipeline": pipeline.pipeline,
    "modes": modes.modes,
    "wells": wells.wells,
    "samples": wells.samples,
    "plate384": wells.plate384,
    "file-operations": file_operations.file_operations,
}
_WITH_REFERENCE = {"large", "small", "memory"}
_REFERENCE = HERE.parent / ".tools/biomero2/bin"


def hardware(folder: Path) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = run(["df", "--output=fstype", folder]).output.split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{gib:.0f} GiB, {file_system}, Linux {platform.release()}, Python {platform.python_version()}, "
        f"zarrtrail {zarrtrail.__version__}"
    )


def comparison(bench: Bench, revision: str) -> str:
    rows = [
        [
            *(name, seconds(ours.seconds), seconds(theirs.seconds)),
            *(f"{ours.seconds / theirs.seconds:.2f}x", f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}x"),
        ]
        for name, ours, theirs in bench.compared
    ]
    return table(["Work", "This build", revision, "Ratio", "Ratio of CPU time"], rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; default: all")
    parser.add_argument("--quick", action="store_true", help="tiny data, to check that the cases work")
    parser.add_argument("--no-reference", action="store_true", help="leave the reference out")
    parser.add_argument("--beside", metavar="REVISION", help="take turns with the build of a git revision")
    parser.add_argument(
        "--patience", type=float, default=40, metavar="SECONDS", help="stop repeating a command after this"
    )
    parser.add_argument("--folder", type=Path, default=tempfile.gettempdir(), help="where the data goes")
    arguments = parser.parse_args()
    arguments.cases = arguments.cases or list(CASES)
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    if not (arguments.no_reference or _REFERENCE.is_dir() or _WITH_REFERENCE.isdisjoint(arguments.cases)):
        parser.error("the reference is not installed; run .ci/tools/biomero.sh, or give --no-reference")
    return arguments


def run_case(name: str, arguments: argparse.Namespace, earlier: Path | None) -> int:
    print(f"\n## {CASES[name].__doc__} (`{name}`)\n", flush=True)
    reference = None if arguments.no_reference else _REFERENCE
    with tempfile.TemporaryDirectory(prefix="zarrtrail-bench-", dir=arguments.folder) as folder:
        bench = Bench(Path(folder).resolve(), arguments.quick, arguments.patience, reference, earlier)
        try:
            print(CASES[name](bench), flush=True)
        except (BenchmarkError, OSError) as error:
            print(f"The case {name} failed: {error}", file=sys.stderr)
            return 1
    if bench.compared:
        print(f"\n{comparison(bench, arguments.beside)}", flush=True)
    return 0


def main() -> int:
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    compileall.compile_dir(Path(zarrtrail.__file__).parent, quiet=1)
    print(f"Hardware: {hardware(arguments.folder)}", flush=True)
    if arguments.quick:
        print("\nWith --quick, the figures and verdicts mean nothing.")
    with tempfile.TemporaryDirectory(prefix="zarrtrail-build-") as folder:
        try:
            earlier = arguments.beside and earlier_build(arguments.beside, Path(folder))
        except BenchmarkError as error:
            print(error, file=sys.stderr)
            return 2
        return max([run_case(name, arguments, earlier) for name in arguments.cases])


if __name__ == "__main__":
    sys.exit(main())
