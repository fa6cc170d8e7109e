"""Stores as they are after `zip -r`, a Mac, git-annex or an earlier export."""

import http.client
import json
import zipfile
from urllib.parse import urlsplit

import numpy as np
import pytest
import zarr

import zarrtrail
from stores import (
    add_label,
    array,
    cli,
    contents,
    copy_of,
    edit_json,
    group,
    is_shallow,
    ngff,
    normalized,
    write_image,
    write_plate,
)

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at")
CRATE = "ro-crate-metadata.json"


def zipped(store, archive, start="", encoding="utf-8", more=()):
    """Zip a store with names that do not say their encoding."""

    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    with zipfile.ZipFile(archive, "w") as opened:
        for file in sorted(path for path in store.rglob("*") if path.is_file()):
            opened.writestr(Unflagged(f"{start}{file.relative_to(store)}"), file.read_bytes())
        for name in more:
            opened.writestr(name, "litter")
    return archive


@pytest.fixture
def image(tmp_path):
    store = write_image(tmp_path / "a.zarr")
    add_label(store, "Zellkörper")
    return store


@pytest.mark.parametrize("start", ["", "a.zarr/", "results/run 1/a.zarr/", "../a.zarr/"])
def test_a_zip_with_a_path_and_leftovers(image, tmp_path, start):
    more = [
        f"__MACOSX/{start}._.zattrs",
        f"{start}0/._0.0.0",
        *(["README.txt", ".DS_Store"] if start else []),
    ]
    archive = zipped(image, tmp_path / "a.zip", start, more=more)
    assert contents(zarrtrail.restore(archive, tmp_path / "copy.zarr")) == contents(image)


def test_zips_that_are_ambiguous_or_cannot_be_read(image, tmp_path):
    legacy = zipped(image, tmp_path / "legacy.zarr.zip", encoding="cp437")
    assert "another encoding than UTF-8" in cli("identity", legacy, status=2).stderr
    two = zipped(image, tmp_path / "two.zarr.zip", "a.zarr/", more=["b.zarr/.zgroup"])
    assert "holds several stores" in cli("identity", two, status=2).stderr
    zipped(image, tmp_path / "large.zarr.zip")
    with zipfile.ZipFile(tmp_path / "large.zarr.zip", "a") as opened:
        for member in opened.infolist():
            member.compress_type = 9
        opened.comment = b"Windows"  # so that the directory is written again
    assert "Deflate64" in cli("identity", tmp_path / "large.zarr.zip", status=2).stderr


@pytest.mark.parametrize("name", ["9.15.00\u202fAM.png", "two\nlines", "back\\slash"])
def test_any_name_goes_into_a_zip(image, tmp_path, name):
    (image / name).write_text("picture")
    back = zarrtrail.restore(zarrtrail.export(image, tmp_path / "a.zip"), tmp_path / "back.zarr")
    assert (back / name).read_text() == "picture"


def test_litter_is_no_store_and_is_not_exported(image, tmp_path):
    annex = image / ".git/annex"
    annex.mkdir(parents=True)
    (annex / "dangling").symlink_to("nothing")
    (image / "0/0.0.0").rename(annex / "key")
    (image / "0/0.0.0").symlink_to("../.git/annex/key")
    (image / "0/._0.0.0").write_text("litter")
    (tmp_path / "._b.zarr.zip").write_text("litter")
    copy_of(image, tmp_path / "__MACOSX/a.zarr")
    assert [found.path for found in zarrtrail.verify(tmp_path).stores] == [str(image)]
    copy = zarrtrail.export(image, tmp_path / "copy.zarr")
    assert [*copy.rglob(".git"), *copy.rglob("._*")] == [] and zarrtrail.diff(copy, image).same


@pytest.mark.parametrize("tile", ["s{}.zarr", "tile{}"])
def test_a_zarr_folder_without_metadata_is_searched(tmp_path, tile):
    tiles = [write_image(tmp_path / "scan.ome.zarr" / tile.format(number)) for number in (0, 1)]
    for store in tiles:
        zarrtrail.record(store, "acquire", "1")
    (tiles[1] / "0/0.0.0").unlink()
    assert [found.path for found in zarrtrail.verify(tmp_path).stores if not found.ok] == [str(tiles[1])]


def terms(store):
    entities = {entity["@id"]: entity for entity in json.loads((store / CRATE).read_text())["@graph"]}
    authors = entities["./"]["author"]
    authors = authors if isinstance(authors, list) else [authors]
    return entities["./"]["license"], [entities[author["@id"]]["name"] for author in authors]


def test_a_stores_own_crate_and_terms_survive_any_number_of_exports(tmp_path):
    store, license = write_plate(tmp_path / "0.zarr"), "https://creativecommons.org/licenses/by/4.0/"
    graph = [
        {"@id": CRATE, "about": {"@id": "./"}},
        {"@id": "./", "name": "Kidney", "license": license, "author": [{"@id": "#a"}]},
        {"@id": "#a", "name": "Imaging Facility"},
    ]
    (store / CRATE).write_text(own := json.dumps({"@graph": graph}))
    (store / "LICENSE.txt").write_text("terms")
    for number, (node, only) in enumerate([(".", ()), (".", "A/1"), ("A/1/0", ()), (".", ())], 1):
        store = zarrtrail.export(store / node, tmp_path / f"{number}.zarr", only=only)
        assert terms(store) == ({"@id": license}, ["Imaging Facility"])
        assert [file.read_text() for file in store.glob("ro-crate-metadata.*.json")] == [own]
        assert (store / "LICENSE.txt").read_text() == "terms"


def test_a_part_of_a_scene(tmp_path):
    def between(a, b, **keys):
        return {"input": {"path": a, "name": "physical"}, "output": {"path": b, "name": "physical"}, **keys}

    root = group(store := tmp_path / "scene.zarr", "w", zarr_format=3)
    for name in "abc":
        write_image(store / name, zarr_format=3)
        root.create_array(f"coordinateTransformations/{name}", data=np.eye(2, 3))
    nested = [{"type": "affine", "path": "coordinateTransformations/b"}]
    kept = between("b", "a", type="sequence", transformations=nested)
    scene = [kept, between("c", "a", type="affine", path="coordinateTransformations/c")]
    root.attrs["ome"] = {"version": "0.6", "scene": {"coordinateTransformations": scene}}
    part = zarrtrail.export(store, tmp_path / "part.zarr", only=["a", "b"])
    assert ngff(part)["scene"] == {"coordinateTransformations": [kept]}
    assert list(group(part / "coordinateTransformations", "r")) == ["b"]
    assert (array(part / "coordinateTransformations/b")[...] == np.eye(2, 3)).all()
    assert "scene" not in ngff(zarrtrail.export(store, tmp_path / "one.zarr", only="a"))


def test_an_ozx_has_its_json_first(tmp_path):
    store = write_plate(tmp_path / "a.zarr", zarr_format=3)
    (store / "zmetadata").write_text("{}")
    (store / "A/1/0/0/.zattrs").write_text("{}")
    with zipfile.ZipFile(zarrtrail.export(store, tmp_path / "a.ozx")) as opened:
        is_json = [name.endswith("zarr.json") for name in opened.namelist()]
    assert is_json == sorted(is_json, reverse=True)


@pytest.mark.parametrize(
    "change",
    [
        {
            "chunk_grid": {
                "name": "rectilinear",
                "configuration": {"kind": "inline", "chunk_shapes": [[8, 8], 10]},
            }
        },
        {"codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "of-tomorrow"}]},
    ],
    ids=["grid", "codec"],
)
def test_a_label_that_cannot_be_decoded_blocks_nothing_else(tmp_path, change):
    raw, result = write_image(tmp_path / "raw.zarr", zarr_format=3), tmp_path / "a.zarr"
    with zarrtrail.step("segment", inputs=raw, outputs=result, mode="shallow"):
        add_label(copy_of(raw, result), "plain")
        odd = add_label(result, "odd", levels=1)
        edit_json(odd / "0/zarr.json", lambda value: value.update(change))
        expected = contents(odd)
    assert is_shallow(result) and zarrtrail.log(result / "labels/plain") != []
    (verdict,) = zarrtrail.verify(result, deep=True).stores
    assert verdict.ok and "labels/odd/0" in verdict.notes[0]
    for copy in (zarrtrail.export(result, tmp_path / "b.zarr"), zarrtrail.restore(result)):
        assert contents(copy / "labels/odd") == expected
    assert zarrtrail.diff(result, tmp_path / "b.zarr").same
    (odd / "0/c/0/0").write_bytes(b"other")
    with pytest.raises(zarrtrail.DataError, match="do not have the same files"):
        zarrtrail.diff(result, tmp_path / "b.zarr")


def test_empty_metadata_is_named_as_that(tmp_path):
    store = write_image(tmp_path / "a.zarr", zarr_format=3)
    edit_json(store / "0/zarr.json", lambda value: value.update(codecs=[]))
    assert "its list of codecs is empty" in cli("identity", store, status=2).stderr
    (write_image(tmp_path / "b.zarr") / ".zgroup").write_text("")
    with pytest.raises(zarrtrail.DataError, match=r"\.zgroup is empty"):
        zarrtrail.open(tmp_path / "b.zarr")


def test_links_that_form_diamonds_are_refused(image, tmp_path):
    for depth in range(25):
        (image / f"extra/{depth}").mkdir(parents=True)
        for side in ("left", "right") if depth else ():
            (image / f"extra/{depth - 1}/{side}").symlink_to(f"../{depth}")
    with pytest.raises(zarrtrail.DataError, match="in more ways than"):
        zarrtrail.export(image, tmp_path / "copy.zarr")


def ask(url, method="GET", **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request(method, parts.path, headers={name.replace("_", "-"): v for name, v in headers.items()})
    answer = connection.getresponse()
    answer.body = answer.read()
    connection.close()
    return answer


@pytest.mark.parametrize("shallow", [False, True])
def test_serve_gives_consolidated_metadata(raw, result, zarr_format, shallow):
    add_label(result)
    zarr.consolidate_metadata(result)
    name = ".zmetadata" if zarr_format == 2 else "zarr.json"
    expected = json.loads((result / name).read_text())
    if shallow:
        normalized(result, raw)
    with zarrtrail.serve(result) as server:
        served = json.loads(ask(f"{server.urls[0]}/{name}").body)
    listed = [found.get("consolidated_metadata", found)["metadata"].keys() for found in (served, expected)]
    assert listed[0] == listed[1]


def test_serve_follows_the_rules_for_conditions_and_ranges(image):
    with zarrtrail.serve(image) as server:
        url = f"{server.urls[0]}/0/0.0.0"
        tag = ask(url).headers["ETag"]
        answers = {
            200: [ask(url, "HEAD", Range="bytes=0-9"), ask(url, If_Match=f'"x", {tag}')],
            206: [ask(url, Range="Bytes=0-9")],
            304: [ask(url, If_None_Match=f'"x", W/{tag}')],
            405: [ask(url, "DELETE")],
            412: [ask(url, If_Match=f"W/{tag}")],
            416: [ask(url, Range="bytes=-0")],
        }
    assert all(answer.status == status for status, found in answers.items() for answer in found)


def test_a_listed_field_that_is_a_plain_folder_of_images(tmp_path):
    """brieflow keeps one image for each cycle there."""
    plate = write_plate(tmp_path / "a.zarr", wells=["A/1"], fields=1)
    cycle = (plate / "A/1/0").rename(tmp_path / "cycle")
    copy_of(cycle, plate / "A/1/0/3")
    assert [found.node_path for found in zarrtrail.identity(plate)] == ["A/1/0/3"]
