"""`diff` of two folders of results starts with the causes that differ."""

import shutil

import zarrtrail
from provenance.lab import add_table, analyse


def causes(difference):
    return [(cause.kind, cause.name, cause.a, cause.b) for cause in difference.causes]


def statuses(difference):
    return {pair.path: pair.status for pair in difference.results}


def test_an_exact_reproduction(tmp_path, command):
    one, again = analyse(tmp_path / "one"), analyse(tmp_path / "again")
    assert zarrtrail.diff(one, again).causes == ()
    assert command("diff", one, again).stdout.endswith("All 3 result(s) are the same.\n")


def test_a_parameter_and_a_version(tmp_path, command):
    one, other = analyse(tmp_path / "one"), analyse(tmp_path / "other", sigma=3, version="1.3.0")
    difference = zarrtrail.diff(one, other)
    assert causes(difference) == [
        ("parameter", "sigma", "1", "3"),
        ("software", "smoother", "1.2.0", "1.3.0"),
    ]
    assert statuses(difference) == {"a.zarr": "different", "a.csv": "different", "a-mean.txt": "same"}
    assert command("diff", one, other, status=1).stdout.splitlines()[3] == "  sigma: 1 → 3  (in smooth)"
    assert causes(zarrtrail.diff(one / "a.zarr", other / "a.zarr")) == causes(difference)


def test_other_raw_data_is_the_one_cause(tmp_path):
    difference = zarrtrail.diff(analyse(tmp_path / "one"), analyse(tmp_path / "other", seed=1))
    assert [cause[:2] for cause in causes(difference)] == [("input", "a.zarr")]


def test_a_table_a_missing_result_and_a_file_of_no_step(tmp_path):
    one, other = analyse(tmp_path / "one"), analyse(tmp_path / "other")
    add_table(one / "a.zarr")
    add_table(other / "a.zarr", seed=1)
    (other / "a.csv").unlink()
    shutil.copy(one / "a.csv", other / "notes.txt")
    difference = zarrtrail.diff(one, other)
    expected = {"a.zarr": "different", "a.csv": "only-a", "notes.txt": "only-b", "a-mean.txt": "same"}
    assert (difference.same, statuses(difference)) == (False, expected)
    assert [pair.parts for pair in difference.results if pair.parts] == [("tables/areas",)]


def test_a_path_is_a_cause_unless_it_only_moved_with_the_run(tmp_path):
    for run, model in (("one", "v1"), ("other", "v2")):
        (tmp_path / run).mkdir()
        paths = {"model": f"/models/{model}/model.pt", "output": str(tmp_path / run / "a.csv")}
        with zarrtrail.step("segment", outputs=tmp_path / run / "a.csv", parameters=paths):
            (tmp_path / run / "a.csv").write_text("1")
    assert [cause[1] for cause in causes(zarrtrail.diff(tmp_path / "one", tmp_path / "other"))] == ["model"]


def test_a_folder_of_files_equals_an_untracked_one(tmp_path):
    with zarrtrail.step("split", outputs=tmp_path / "tracked/parts"):
        (tmp_path / "tracked/parts").mkdir(parents=True)
        (tmp_path / "tracked/parts/a").write_text("a")
    shutil.copytree(tmp_path / "tracked/parts", tmp_path / "plain/parts")
    assert statuses(zarrtrail.diff(tmp_path / "tracked", tmp_path / "plain")) == {"parts/a": "same"}
