"""`zarrtrail.step` records a block of Python, and tells truly what it did to a store that was there."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest

import zarrtrail
from provenance.lab import add_table, names
from stores import add_label, array, attributes, copy_of, edit_json, is_shallow, pixels, write_image


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "image.zarr")


def methods(path):
    return zarrtrail.log(path, methods=True)


def test_a_block_is_recorded_with_its_code(image, tmp_path):
    result = tmp_path / "result.zarr"
    with zarrtrail.step("segment", inputs=image, outputs=result, parameters={"sigma": 2}):
        add_label(copy_of(image, result))
    (step,) = zarrtrail.log(result / "labels/nuclei")
    assert (step["name"], step["parameters"]) == ("segment", {"sigma": 2})
    assert step["started"] <= step["ended"]
    with open(__file__, "rb") as file:
        assert (tmp_path / "zarrtrail/code" / hashlib.sha256(file.read()).hexdigest()).exists()
    assert zarrtrail.log(image) == []


def test_a_block_that_raises_records_nothing(image):
    with pytest.raises(KeyError), zarrtrail.step("broken", inputs=image, outputs=image):
        add_label(image)
        raise KeyError
    assert zarrtrail.log(image) == zarrtrail.log(image / "labels/nuclei") == []


def test_a_block_reads_a_shallow_input_at_the_path_that_it_is_given(image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zarrtrail.step("segment", inputs=image, outputs="a.zarr", mode="shallow"):
        add_label(copy_of(image, "a.zarr"))
    with zarrtrail.step("read", inputs="a.zarr", outputs="sum.txt") as (full,):
        (tmp_path / "sum.txt").write_text(str(array(f"{full}/0")[...].sum()))
    assert is_shallow("a.zarr") and (tmp_path / "sum.txt").read_text() == str(pixels().sum())


def test_a_cell_that_has_no_file(image, tmp_path):
    cell = (
        "import shutil, zarrtrail\nwith zarrtrail.step('copy', inputs='image.zarr', outputs='copy.zarr'):\n"
    )
    cell += "    shutil.copytree('image.zarr', 'copy.zarr')"
    subprocess.run([sys.executable, "-"], input=cell, text=True, cwd=tmp_path, check=True)
    assert names(tmp_path / "copy.zarr") == ["copy"]


def segment(image, threshold, name="spots", seed=5):
    with zarrtrail.step("segment", inputs=image, outputs=image, parameters={"threshold": threshold}):
        shutil.rmtree(image / "labels" / name, ignore_errors=True)
        add_label(image, name, seed)


def test_a_rerun_with_the_same_pixels_is_the_labels_maker(image):
    segment(image, 111)
    segment(image, 222)
    assert [step["parameters"] for step in zarrtrail.log(image / "labels/spots")] == [{"threshold": 222}]
    assert names(image) == ["segment", "segment"]
    assert "222" in methods(image) and "111" not in methods(image)
    assert zarrtrail.find(image, parameters={"threshold": 111}) == []


def test_a_second_run_that_makes_another_label_replaces_nothing(image):
    segment(image, 111)
    segment(image, 222, "cells", seed=6)
    assert zarrtrail.log(image / "labels/spots")[-1]["parameters"] == {"threshold": 111}
    assert "222" in methods(image) and "111" in methods(image)


def test_a_retry_that_keeps_the_failed_attempts_label_is_its_maker(image):
    with pytest.raises(MemoryError), zarrtrail.step("segment", inputs=image, outputs=image):
        add_label(image)
        raise MemoryError
    with zarrtrail.step("segment", inputs=image, outputs=image):
        add_label(image, "cells", seed=6)
    assert names(image / "labels/nuclei") == names(image / "labels/cells") == ["segment"]


def test_two_stores_that_one_job_edits_keep_their_own_histories(image, tmp_path):
    other = write_image(tmp_path / "other.zarr", pixels(seed=1))
    segment(other, 111)
    with zarrtrail.step("finalize", inputs=[image, other], outputs=[image, other]):
        for store in (image, other):
            edit_json(store / ".zattrs", lambda value: value.update(omero={"name": "DAPI"}))
    assert (names(image), names(other)) == (["finalize"], ["segment", "finalize"])


def test_a_label_counts_though_it_is_not_listed(image, tmp_path):
    result = tmp_path / "result.zarr"
    with zarrtrail.step("segment", inputs=image, outputs=result):
        add_label(copy_of(image, result), "cells")
        (result / "labels/.zattrs").unlink()
    assert 'made the label "cells"' in methods(result)


def test_a_lone_mask_is_called_by_its_name(image, tmp_path):
    with zarrtrail.step("segment", inputs=image, outputs=tmp_path / "nuclei.ome.zarr"):
        write_image(tmp_path / "nuclei.ome.zarr", pixels((16, 20), seed=3), extra={"image-label": {}})
    assert 'made the label "nuclei"' in methods(tmp_path / "nuclei.ome.zarr")


def test_a_newer_declaration_of_the_convention_stays(image, tmp_path):
    segment(image, 1)
    (ours,) = attributes(image)["zarr_conventions"]
    newer = json.loads(json.dumps(ours).replace("v0.2.0", "v0.3.0"))
    edit_json(image / ".zattrs", lambda value: value.update(zarr_conventions=[newer]))
    segment(image, 2)
    with zarrtrail.step("redraw", inputs=image, outputs=tmp_path / "new.zarr"):
        write_image(tmp_path / "new.zarr", pixels(seed=9))
    assert newer != ours
    assert (
        attributes(image)["zarr_conventions"]
        == attributes(tmp_path / "new.zarr")["zarr_conventions"]
        == [newer]
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yaml", "plate: 0012\nmodel: 1.10\nsigma: 2.5\ncountry: NO\nfast: true\n"),
        ("p.json", '{"plate": "0012", "model": 1.10, "sigma": 2.5, "country": "NO", "fast": true}'),
    ],
)
def test_a_parameters_file_keeps_its_values_as_typed(image, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    zarrtrail.record(image, "tool", "1", params_file=tmp_path / name)
    expected = {"plate": "0012", "model": "1.10", "sigma": 2.5, "country": "NO", "fast": True}
    assert zarrtrail.log(image)[0]["parameters"] == expected


def test_a_failed_attempts_copy_does_not_make_its_inputs_steps_look_replaced(image, tmp_path):
    segment(image, 111)
    result = tmp_path / "result.zarr"
    copy_of(image, result)
    with zarrtrail.step("expand", inputs=image, outputs=result):
        shutil.rmtree(result)
        add_label(copy_of(image, result), "cells", seed=6)
    assert "111" in methods(result)


def test_a_replaced_run_stays_while_a_table_comes_from_it(image):
    def measure():
        with zarrtrail.step("measure", inputs=image, outputs=image):
            shutil.rmtree(image / "tables", ignore_errors=True)
            add_table(image)

    segment(image, 111)
    measure()
    segment(image, 222, seed=6)
    assert zarrtrail.find(image, parameters={"threshold": 111}) == [image]
    assert "111" in methods(image)
    measure()
    assert zarrtrail.find(image, parameters={"threshold": 111}) == []
    assert "111" not in methods(image)
