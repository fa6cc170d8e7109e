import gc
import os
import signal

import pytest
from click.testing import CliRunner

import warm
from stores import PROJECT, copy_of, snakemake, write_image
from zarrtrail.cli import cli
from zarrtrail.files.lock import exclusive

pytest_plugins = ["slurm_guard"]


def pytest_configure():
    """Children inherit ignored and blocked signals, as from `nohup` or `&`, but never a handler."""
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "TSTP", "CONT"):
        number = signal.Signals[f"SIG{name}"]
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])


def pytest_collection_finish():
    """Spare the garbage collector all that has been imported, which pytest has it scan again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_terminal_summary(terminalreporter):
    skipped = len(terminalreporter.stats.get("skipped", ()))
    if skipped and not terminalreporter.hasopt("s"):
        terminalreporter.write_line(
            f"{skipped} tests were skipped, as they need outside programs or data. "
            "`make tools` installs most of those, and `pytest -rs` names each."
        )


@pytest.fixture(autouse=True)
def without_flushing(request, monkeypatch):
    """Only a power cut could show a flush, so the quick tests do not wait for the disk. The slow ones do."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(os, "fsync", warm.no_flush)


@pytest.fixture(autouse=True)
def outside_slurm(monkeypatch):
    """The tests may themselves run in a Slurm job."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def zarr_format(request):
    return request.param


@pytest.fixture
def raw(tmp_path, zarr_format):
    return write_image(tmp_path / "raw.zarr", zarr_format=zarr_format)


@pytest.fixture
def result(tmp_path, raw):
    """A plain copy of `raw`."""
    return copy_of(raw, tmp_path / "results" / "result.zarr")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of a finished demo run, shared by all test processes. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with exclusive(folder.with_suffix(".lock")):
        if not (folder / "results/zarrtrail/report.html").exists():
            snakemake(base, "--snakefile", PROJECT / "workflow/Snakefile", "--directory", folder)
    return folder


@pytest.fixture
def command():
    """Run a command in this process, where iscc-bio is imported only once."""

    def run(*arguments, status=0):
        done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run
