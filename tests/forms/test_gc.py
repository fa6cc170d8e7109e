"""`gc` removes a pin only when it can show that no store needs it."""

import json
import os
import shlex
import shutil

import pytest

import zarrtrail
from stores import PROJECT, cli, contents, copy_of, normalized, pins_in, write_image


class Project:
    """A result outside `results`, whose pixels only a pin holds."""

    def __init__(self, folder, result="out/a.zarr"):
        self.folder, source = folder, write_image(folder / "work/source.zarr")
        self.full = contents(source)
        pinning = {"volatile": source.parent, "pool": folder / "results/zarrtrail/sources"}
        assert normalized(copy_of(source, folder / result), source, **pinning).result == "normalized"
        shutil.rmtree(source)

    def collect(self):
        return zarrtrail.gc(self.folder / "results", delete=True)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_pins_stay_after_the_project_is_renamed_and_go_with_their_store(project, tmp_path):
    project.folder = project.folder.rename(tmp_path / "renamed")
    assert project.collect().pins == ()
    assert zarrtrail.verify(project.folder / "out/a.zarr", deep=True).ok
    shutil.rmtree(project.folder / "out")
    assert len(project.collect().pins) == 2
    assert os.listdir(project.folder / "results/zarrtrail/sources/dependents") == []


def test_pins_stay_for_a_moved_store_also_when_another_takes_its_place(project, tmp_path):
    moved = (project.folder / "out/a.zarr").rename(tmp_path / "anywhere.zarr")
    write_image(project.folder / "out/a.zarr")
    assert project.collect().pins == ()
    assert contents(zarrtrail.restore(moved)) == project.full
    assert len(project.collect().pins) == 2


@pytest.mark.parametrize(
    "lost", [[".zarrtrail-shallow.json"], [".zarrtrail-*"], [".zarrtrail-*", ".biomero-*"]]
)
def test_a_store_that_lacks_its_sidecars_keeps_its_pins_and_is_a_problem_everywhere(project, tmp_path, lost):
    store, aside = project.folder / "out/a.zarr", copy_of(project.folder / "out/a.zarr", tmp_path / "aside")
    for file in (file for pattern in lost for file in store.glob(pattern)):
        file.unlink()
    if lost == [".zarrtrail-shallow.json"]:
        assert project.collect().pins == ()
    else:
        with pytest.raises(zarrtrail.RefusedError, match="cannot tell which pins"):
            project.collect()
    assert zarrtrail.status(store).stores[0].shallow
    assert not zarrtrail.verify(store).ok
    assert contents(zarrtrail.restore(aside)) == project.full


def test_in_a_copied_project_a_store_that_is_not_found_keeps_its_pins(project, tmp_path):
    original, project.folder = project.folder, copy_of(project.folder, tmp_path / "copy")
    shutil.rmtree(original)
    assert project.collect().doubts == ()
    moved = (project.folder / "out/a.zarr").rename(tmp_path / "moved.zarr")
    garbage = project.collect()
    assert garbage.pins == ()
    assert zarrtrail.verify(moved, source=project.folder).ok
    shutil.rmtree(moved)
    (command,) = (doubt.partition("run: zarrtrail ")[2] for doubt in project.collect().doubts)
    assert command in cli("gc", project.folder / "results").stderr
    assert len(pins_in(project.folder / "results")) == 2
    cli(*shlex.split(command))
    assert pins_in(project.folder / "results") == []


def test_a_result_that_is_published_by_copy_may_be_moved_on(tmp_path):
    project = Project(tmp_path / "project", "work/task/a.zarr")
    published = copy_of(project.folder / "work/task/a.zarr", project.folder / "results/a.zarr")
    shutil.rmtree(project.folder / "work")
    moved = published.rename(tmp_path / "moved.zarr")
    assert project.collect().pins == ()
    moved.rename(published)
    assert zarrtrail.gc(project.folder / "results/zarrtrail", delete=True).pins == ()
    published.rename(moved)
    assert project.collect() == zarrtrail.Garbage((), 0, True)
    shutil.rmtree(moved)
    assert len(project.collect().pins) == 2


def test_notes_of_format_1_keep_every_pin_while_their_store_is_not_found(tmp_path):
    results = copy_of(PROJECT / "tests/data/format-1", tmp_path / "stored") / "results"
    assert zarrtrail.gc(results).doubts == ()
    moved = (results / "pinned.zarr").rename(tmp_path / "moved.zarr")
    garbage = zarrtrail.gc(results, delete=True)
    assert (garbage.pins, len(garbage.doubts)) == ((), 1)
    assert zarrtrail.verify(moved, deep=True, source=results).ok


@pytest.mark.parametrize("damage", ["", json.dumps({"schema": 1, "store": None}), json.dumps({"schema": 9})])
def test_a_damaged_note_is_named_and_nothing_goes(project, damage):
    (note,) = (project.folder / "results/zarrtrail/sources/dependents").iterdir()
    note.write_text(damage)
    with pytest.raises(zarrtrail.RefusedError, match=note.name):
        project.collect()
    assert contents(zarrtrail.restore(project.folder / "out/a.zarr")) == project.full


def test_status_verify_and_restore_agree_after_a_results_folder_has_moved(tmp_path):
    project = Project(tmp_path / "project", "work/task/a.zarr")
    copy_of(project.folder / "work/task/a.zarr", project.folder / "results/a.zarr")
    shutil.rmtree(project.folder / "work")
    moved = (project.folder / "results").rename(tmp_path / "moved")
    pool = moved / "zarrtrail/sources"
    (found,) = zarrtrail.status(moved, source=pool).stores
    assert (found.sources, found.missing, found.unprotected) == ((str(pool),), (), ())
    assert zarrtrail.verify(moved, deep=True).ok
    shutil.rmtree(max(pool.glob("[0-9a-f]" * 64)))
    assert zarrtrail.status(moved).stores[0].missing
    assert not zarrtrail.verify(moved).ok
    with pytest.raises(zarrtrail.RefusedError, match="is missing"):
        zarrtrail.restore(moved / "a.zarr")


def test_a_pool_in_a_folder_with_other_things_costs_none_of_them(tmp_path):
    source, folder = write_image(tmp_path / "work/source.zarr"), tmp_path / "project"
    kept = [write_image(folder / name) for name in ("data/raw.zarr", "2024-05", "cells.zarr")]
    normalized(result := copy_of(source, folder / "analysis/a.zarr"), source, volatile=source, pool=folder)
    copy_of(result, folder / "backup/a.zarr")
    shutil.rmtree(result)
    assert zarrtrail.gc(folder, delete=True).pins == ()
    shutil.rmtree(folder / "backup")
    assert len(zarrtrail.gc(folder, delete=True).pins) == 2
    assert [contents(store) for store in kept] == [contents(source)] * 3


def test_a_zipped_shallow_store_keeps_its_pins(project):
    zipped = shutil.make_archive(project.folder / "results/a.zarr", "zip", project.folder / "out/a.zarr")
    shutil.rmtree(project.folder / "out")
    assert project.collect().pins == ()
    assert zarrtrail.verify(zipped, deep=True).ok


def test_a_new_store_in_the_place_of_a_moved_one_of_format_1_frees_no_pin(tmp_path):
    results = copy_of(PROJECT / "tests/data/format-1", tmp_path / "stored") / "results"
    (note,) = (results / "zarrtrail/sources/dependents").iterdir()
    note.write_text(json.dumps({"schema": 1, "store": str(results / "pinned.zarr")}))
    (results / "pinned.zarr").rename(tmp_path / "moved.zarr")
    write_image(results / "pinned.zarr")
    assert zarrtrail.gc(results, delete=True).pins == ()


def test_a_pool_that_is_named_alone_looks_beside_its_stores(tmp_path):
    source = write_image(tmp_path / "work/source.zarr")
    normalized(
        result := copy_of(source, tmp_path / "results/a.zarr"),
        source,
        volatile=source,
        pool=tmp_path / "pins",
    )
    copy_of(result, tmp_path / "results/final.zarr")
    shutil.rmtree(result)
    assert zarrtrail.gc(tmp_path / "pins", delete=True).pins == ()
