"""A URL as a step's input, and as the source of a result that holds only its labels."""

import shutil

import pytest

import zarrtrail
from pipelines.conftest import Pipeline
from pipelines.test_safety import STORAGE_PLUGIN
from provenance.lab import names
from stores import add_label, array, cli, contents, copy_of, is_shallow, pixels, write_image
from zarrtrail.files import addresses


@pytest.fixture
def public(site):
    image = write_image(site.folder / "idr/a.zarr", pixels((64, 64)), compressors=None)
    zarrtrail.record(image, "converter", "1", name="convert")
    return image


def segment(site, public, result, **options):
    with zarrtrail.step("segment", inputs=f"{site.url}/idr/a.zarr", outputs=result, **options):
        add_label(copy_of(public, result))
    addresses._given.clear()
    return result


def test_the_history_has_the_url_and_its_etag_and_no_pixel_is_fetched(site, public, tmp_path):
    result = segment(site, public, tmp_path / "a.zarr")
    step = zarrtrail.log(result)[-1]
    assert site.chunks_asked_for() == []
    assert (
        step["inputs"][0]["uri"] == f"{site.url}/idr/a.zarr"
        and len(step["inputs"][0]["zarrtrail:etag"]) == 18
    )
    assert (names(result), names(result / "labels/nuclei")) == (["convert", "segment"], ["segment"])
    # Whether the image is a copy is not known, so the step says nothing of it.
    assert step["zarrtrail:effects"] == {"labels": {"new": {"nuclei": 1}}}
    assert zarrtrail.find(tmp_path / "a.zarr", origin=f"{site.url}/idr/a.zarr") == [result]


def test_a_remote_file_and_a_server_that_fails(site, tmp_path, caplog):
    (site.folder / "model.pt").write_text("weights")
    site.interfere = lambda _, path, *__: 403 * ("private" in path)
    with zarrtrail.step(
        "use", inputs=[f"{site.url}/model.pt", f"{site.url}/private"], outputs=tmp_path / "a.txt"
    ):
        (tmp_path / "a.txt").write_text("a")
    model, private = zarrtrail.log(tmp_path / "a.txt")[0]["inputs"][:2]
    assert "zarrtrail:etag" in model and private == {"uri": f"{site.url}/private"}
    assert "recorded by its address alone" in caplog.text


def test_labels_over_a_public_image(site, public, tmp_path):
    result = segment(site, public, tmp_path / "results/a.zarr", mode="shallow", stable=f"{site.url}/idr")
    assert is_shallow(result) and all("labels" in file.parts for file in result.parent.rglob("0.0"))

    site.requests.clear()
    assert zarrtrail.status(result).stores[0].sources == (f"{site.url}/idr/a.zarr",)
    assert zarrtrail.report(result, tmp_path / "report.html").problems == ()
    (verdict,) = zarrtrail.verify(result).stores
    assert verdict.ok and "was not checked" in verdict.notes[0]
    with pytest.raises(zarrtrail.RefusedError, match=f"give --source {site.url}/idr/a.zarr"):
        zarrtrail.restore(result, tmp_path / "unasked.zarr")
    assert not zarrtrail.verify(result, deep=True).ok and site.requests == []

    source = {"source": site.url}
    assert zarrtrail.verify(result, deep=True, **source).ok
    assert (zarrtrail.open(result, **source)["0"][...] == array(public / "0")[...]).all()
    assert zarrtrail.verify(zarrtrail.export(result, tmp_path / "a.zip", **source), deep=True).ok
    assert contents(zarrtrail.restore(result, **source))["0/0.0"] == (public / "0/0.0").read_bytes()


def test_a_changed_archive_is_refused_and_a_mirror_is_taken(site, public, tmp_path):
    result = segment(site, public, tmp_path / "a.zarr", mode="shallow", stable=site.url)
    copy_of(public, site.folder / "mirror/a.zarr")
    array(public / "0", "r+")[0, 0] += 1
    assert "has changed" in cli("restore", result, "--source", f"{site.url}/idr", status=1).stderr
    shutil.rmtree(public)
    cli("relink", result, "--source", f"{site.url}/mirror")
    assert zarrtrail.status(result).stores[0].sources == (f"{site.url}/mirror/a.zarr",)
    cli("restore", result, "--source", f"{site.url}/mirror")


def test_without_stable_the_pool_keeps_the_pixels(site, public, tmp_path):
    result = segment(site, public, tmp_path / "a.zarr", mode="shallow")
    shutil.rmtree(public)
    assert is_shallow(result) and zarrtrail.verify(zarrtrail.restore(result), deep=True).ok


def test_a_rule_names_a_stable_url(site, public, tmp_path):
    p = Pipeline(tmp_path / "project")
    rules = f"""
        rule segment:
            output: directory("results/a.zarr")
            params: url="{site.url}/idr/a.zarr", other="{site.url}/not-stable.zarr"
            shell: "python step.py label $(cat place) {{output}} nuclei"
        rule read:
            input: "results/a.zarr"
            output: "results/chunk"
            shell: "python step.py read {{input}} {{output}}"
        """
    (p.folder / "place").write_text(str(public))
    p.write(rules, stable=f"{site.url}/idr")
    p.run()
    assert p.shallow() == ["a"] and not list(p.pool.glob("[0-9a-f]*/0.0"))
    assert not any("not-stable" in path for _, path in site.requests)
    p.run("results/chunk")
    assert (p.folder / "results/chunk").read_bytes() == (public / "0/0.0").read_bytes()
    assert p.shallow() == ["a"] and p.summary()["problems"] == []


@pytest.mark.slow
def test_a_rules_input_that_is_not_retrieved(site, public, tmp_path):
    plugin = STORAGE_PLUGIN.replace(
        'self.query.removeprefix("demo://")', f'self.query.replace("{site.url}", "../www")'
    )
    (tmp_path / "snakemake_storage_plugin_demo").mkdir()
    (tmp_path / "snakemake_storage_plugin_demo/__init__.py").write_text(plugin.replace("demo://", "http://"))
    p = Pipeline(tmp_path / "project")
    (p.folder / "place").write_text(str(public))
    rules = f"""
        storage:
            provider="demo"
        rule segment:
            input: storage.demo("{site.url}/idr/a.zarr", retrieve=False)
            output: directory("results/a.zarr")
            shell: "python step.py label $(cat place) {{output}} nuclei"
        """
    p.write(rules, mode=None)
    p.run(env={"PYTHONPATH": str(tmp_path)})
    assert names(p["a"]) == ["convert", "segment"] and site.chunks_asked_for() == []
    assert "zarrtrail:etag" in zarrtrail.log(p["a"])[-1]["inputs"][0]


def test_a_mask_is_not_put_under_a_remote_image_that_was_replaced(site, tmp_path):
    image, url = write_image(site.folder / "a.zarr", pixels((16, 20))), f"{site.url}/a.zarr"
    mask = tmp_path / "mask.zarr"
    with zarrtrail.step("segment", inputs=url, outputs=mask):
        write_image(mask, pixels((16, 20), "uint8"))
    zarrtrail.export(mask, tmp_path / "before.zarr", with_image=True, source=site.url)
    shutil.rmtree(image)
    write_image(image, pixels((16, 20), seed=3), extra={"name": "another"})
    with pytest.raises(zarrtrail.RefusedError, match="has changed"):
        zarrtrail.export(mask, tmp_path / "after.zarr", with_image=True, source=site.url)
