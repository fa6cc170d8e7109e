"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zarrtrail
from stores import PROJECT, is_shallow, pixels, write_image
from zarrtrail.cli import cli

PAGES = [PROJECT / "README.md", PROJECT / "config/README.md", *sorted(PROJECT.glob("docs/*.md"))]


def examples(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL))


@pytest.fixture
def folder(tmp_path):
    write_image(tmp_path / "raw.zarr", pixels((32, 32)), compressors=None)
    shutil.copy(PROJECT / "tests/pipelines/step.py", tmp_path)
    (tmp_path / "segment.py").write_text("import sys, step\nstep.label(*sys.argv[1:], 'nuclei')\n")
    return tmp_path


def test_the_command_line_page(folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", examples("docs/cli.md", "sh")],
        cwd=folder,
        env=os.environ | {"PATH": path},
        check=True,
    )
    assert is_shallow(folder / "results/nuclei.zarr") and is_shallow(folder / "results/cells.zarr")
    assert (folder / "cells_full.zarr/0/0.0").exists()


def test_the_python_page(folder):
    subprocess.run([sys.executable, "-c", examples("docs/python.md", "python")], cwd=folder, check=True)
    assert is_shallow(folder / "nuclei.zarr")


def test_every_command_is_a_public_function_and_is_documented():
    assert all(getattr(zarrtrail, name) for name in zarrtrail.__all__)
    for name in cli.commands:
        assert name in zarrtrail.__all__
        for page in ("docs/cli.md", "docs/python.md"):
            assert re.search(rf"`{name}\b", (PROJECT / page).read_text())


@pytest.mark.parametrize("page", ["docs/tutorial.md", "docs/snakemake.md"])
def test_the_first_pages_need_no_advanced_term(page):
    assert not re.findall(r"\b(?:pin|pool|claim|scope)s?\b", (PROJECT / page).read_text(), re.IGNORECASE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
    assert page.name == "README.md" or f"docs/{page.name}" in (PROJECT / "README.md").read_text()
