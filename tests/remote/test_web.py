"""Stores on a web server that lists no folders."""

import base64
import pickle
from urllib.request import ProxyHandler, build_opener

import pytest
import zarr

import zarrtrail
from pages import page_text
from provenance.lab import add_table
from stores import add_label, array, cli, contents, group, pixels, write_image, write_plate

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture
def plate(site, zarr_format):
    store = write_plate(site.folder / "my plate.zarr", zarr_format=zarr_format, fields=1)
    add_label(store / "A/1/0", "Zellkörper")
    array(store / "B/2/0/0", "r+")[0, :8, :10] = 0  # which leaves a chunk out
    zarrtrail.record(store, "convert", "7.7.7", name="convert")
    return store


@pytest.fixture
def url(site, plate):
    return f"{site.url}/my%20plate.zarr"


def problems(path, **options):
    return " ".join(
        problem for store in zarrtrail.verify(path, **options).stores for problem in store.problems
    )


def test_log_fetches_metadata_only(site, plate, url):
    assert zarrtrail.log(url) == zarrtrail.log(plate)
    assert zarrtrail.log(url, methods=True) == zarrtrail.log(plate, methods=True)
    assert site.chunks_asked_for() == []


def test_identity_snapshot_diff_and_verify(plate, url, tmp_path):
    assert zarrtrail.identity(url) == zarrtrail.identity(plate)
    (taken,) = zarrtrail.snapshot(url, tmp_path / "snapshot.json").stores
    assert (taken.path, len(taken.nodes)) == (url.replace("%20", " "), 3)
    assert zarrtrail.diff(url, plate).same and zarrtrail.diff(f"{url}/A/1/0", plate / "A/1/0").same
    (verdict,) = zarrtrail.verify(url, deep=True).stores
    assert (verdict.checked, verdict.problems) == (True, ())
    next(file for file in sorted((plate / "A/1/0/1").rglob("[0-9]*")) if file.is_file()).unlink()
    assert "A lost chunk reads as background" in problems(url)


def test_open_serve_and_report(site, plate, url, tmp_path):
    opened = pickle.loads(pickle.dumps(zarrtrail.open(url)))
    assert opened["B/2/0/0"][1, 0, 0] == array(plate / "B/2/0/0")[1, 0, 0]
    assert len(set(site.chunks_asked_for())) == 1
    assert (opened["B/2/0/0"][...] == array(plate / "B/2/0/0")[...]).all()
    assert sorted(opened["A/1/0"]) == ["0", "1", "labels"]
    chunk = next(file for file in sorted((plate / "A/1/0/0").rglob("[0-9]*")) if file.is_file())
    fetch = build_opener(ProxyHandler({})).open
    with zarrtrail.serve(url) as server, fetch(f"{server.urls[0]}/{chunk.relative_to(plate)}") as answer:
        assert answer.read() == chunk.read_bytes()
    assert zarrtrail.report(url, tmp_path / "report.html").problems == ()
    assert "convert" in page_text(tmp_path / "report.html", "ran")
    assert "data:image/" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["copy.zarr", "copy.zip"])
def test_export(plate, url, tmp_path, name):
    copy = zarrtrail.export(url, tmp_path / name)
    assert zarrtrail.diff(copy, plate).same and problems(copy, deep=True) == ""


def test_a_copy_has_all_that_the_metadata_names(site, tmp_path):
    root = group(store := site.folder / "scan.zarr", "w", zarr_format=2)
    root.attrs["bioformats2raw.layout"] = 3
    for series in "01":
        write_image(
            store / series, pixels(seed=int(series)), chunk_key_encoding={"name": "v2", "separator": "/"}
        )
    group(store / "OME", "w", zarr_format=2)
    (store / "OME/METADATA.ome.xml").write_text("<OME/>")
    table = add_table(store / "0")
    group(table.parent).attrs["tables"] = ["areas"]
    group(table).attrs["encoding-type"] = "anndata"
    assert contents(zarrtrail.restore(f"{site.url}/scan.zarr", tmp_path / "copy.zarr")) == contents(store)


def test_consolidated_metadata_names_the_rest(site, zarr_format):
    group(store := site.folder / "sample.zarr", "w", zarr_format=zarr_format)
    group(store / "images", "w", zarr_format=zarr_format)
    write_image(store / "images/dapi", zarr_format=zarr_format)
    zarr.consolidate_metadata(store)
    assert zarrtrail.identity(f"{site.url}/sample.zarr") == zarrtrail.identity(store)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_an_ozx_and_shards(site, tmp_path, has_ranges):
    site.has_ranges = has_ranges
    options = {"chunks": (256, 256), "shards": (1280, 1280), "compressors": None}
    image = write_image(site.folder / "a.zarr", pixels((1280, 1280)), zarr_format=3, levels=1, **options)
    zarrtrail.record(image, "convert", "1")
    zarrtrail.export(image, site.folder / "a.ozx")
    for name in ("a.zarr", "a.ozx"):
        (verdict,) = zarrtrail.verify(f"{site.url}/{name}", deep=True).stores
        assert (verdict.checked, verdict.problems) == (True, ())
        assert (zarrtrail.open(f"{site.url}/{name}")["0"][-1] == array(image / "0")[-1]).all()


@pytest.mark.parametrize("status", [403, 500])
@pytest.mark.parametrize("failing", ["HEAD", "GET"])
def test_a_failed_request_is_never_background_or_a_partial_copy(site, tmp_path, status, failing):
    write_image(site.folder / "a.zarr")
    url = f"{site.url}/a.zarr"
    site.interfere = lambda method, path, *_: status * (path.endswith("/0/1.1.1") and method == failing)
    for read in (zarrtrail.identity, lambda url: zarrtrail.open(url)["0"][...]):
        with pytest.raises(zarrtrail.RefusedError, match=f"the server answered {status}"):
            read(url)
    with pytest.raises(zarrtrail.RefusedError):
        zarrtrail.export(url, tmp_path / "out/copy.zarr")
    assert list(tmp_path.glob("out/*")) == []


def test_throttled_requests_are_repeated(site):
    image = write_image(site.folder / "a.zarr")
    site.interfere = lambda method, path, *_: (
        429 * (site.requests.count((method, path)) == 1 and "/0/0." in path)
    )
    assert zarrtrail.identity(f"{site.url}/a.zarr") == zarrtrail.identity(image)


@pytest.mark.parametrize(("content", "cause"), [(b"other", "changed on"), (None, "removed from")])
def test_an_object_that_changes_meanwhile(site, content, cause):
    chunk = write_image(site.folder / "a.zarr") / "0/1.1.1"

    def change(method, path, *_):
        if method == "GET" and path.endswith("/0/1.1.1"):
            chunk.write_bytes(content.ljust(chunk.stat().st_size)) if content else chunk.unlink()

    site.interfere = change
    with pytest.raises(zarrtrail.RefusedError, match=f"{cause} the server"):
        zarrtrail.identity(f"{site.url}/a.zarr")


def test_credentials_are_sent_and_never_shown(site, tmp_path):
    write_image(site.folder / "a.zarr")
    login = "Basic " + base64.b64encode(b"me:hunter2hunter2").decode()
    site.interfere = lambda _, path, query, headers: (
        403 * (query != "sv=1&sig=s3cr3t-s3cr3t-s3cr3t" or headers["Authorization"] != login)
    )
    url = site.url.replace("//", "//me:hunter2hunter2@") + "/a.zarr?sv=1&sig=s3cr3t-s3cr3t-s3cr3t"
    copy = ["sh", "-c", "cp -r www/a.zarr out/b.zarr", url]
    (tmp_path / "out").mkdir()
    said = [
        cli("log", url),
        cli("verify", url, "--deep"),
        cli("report", url, "-o", tmp_path / "out/report.html"),
        cli("snapshot", url, "-o", tmp_path / "out/snapshot.json"),
        cli("export", url, "-o", tmp_path / "out/copy.zarr"),
        cli("identity", url.replace("sv=1", "sv=2"), status=1),
        cli(
            "run",
            "--mode=shallow",
            "--stable",
            url,
            "--input",
            url,
            "--output=out/b.zarr",
            "--",
            *copy,
            cwd=tmp_path,
        ),
    ]
    texts = [done.stdout + done.stderr for done in said]
    texts += [file.read_text(errors="replace") for file in tmp_path.glob("out/**/*") if file.is_file()]
    assert "403" in said[5].stderr and not (tmp_path / "out/b.zarr/0").exists()
    assert [text for text in texts if "hunter2" in text or "s3cr3t" in text] == []


def test_a_url_is_no_destination(site, tmp_path):
    image = write_image(tmp_path / "a.zarr")
    said = cli("export", image, "-o", "s3://bucket/a.zarr", status=2, cwd=tmp_path).stderr
    assert "aws s3 sync a.zarr s3://bucket/a.zarr" in said
    url = f"{site.url}/a.zarr"
    for words in (
        ["restore", url],
        ["report", image, "-o", url],
        ["run", "--output", url, "--", "true"],
        ["gc", url],
    ):
        assert "can only be read" in cli(*words, status=2, cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "www"] and site.requests == []


def test_no_store_at_a_url(site):
    assert "is not a Zarr store" in cli("log", f"{site.url}/nothing.zarr", status=2).stderr
    assert not zarrtrail.verify(f"{site.url}/nothing.zarr").ok


def test_arrays_that_hold_no_pixels_are_copied_with_their_chunks(site, tmp_path, zarr_format, caplog):
    store = write_image(site.folder / "a.zarr", zarr_format=zarr_format)
    tables = group(store, "r+").create_group("tables", attributes={"tables": ["cells"]})
    table = tables.create_group("cells", attributes={"encoding-type": "anndata"})
    table.create_group("obsm")
    names = table.create_group("obs", attributes={"_index": "_index", "column-order": ["one"]})
    names.create_array("_index", shape=(3,), chunks=(2,), dtype=str)[:] = ["a", "b", "c"]
    names.create_array("one", shape=(), dtype="int8")[()] = 7
    copy = zarrtrail.export(f"{site.url}/a.zarr", tmp_path / "copy.zarr")
    assert list(array(copy / "tables/cells/obs/_index")[:]) == ["a", "b", "c"]
    assert array(copy / "tables/cells/obs/one")[()] == 7
    assert "without any members: tables/cells/obsm" in caplog.text


def test_a_group_that_names_no_image_is_not_exported_as_an_empty_store(site, tmp_path):
    zarr.create_group(site.folder / "all.zarr", zarr_format=2)
    write_image(site.folder / "all.zarr/first")
    with pytest.raises(zarrtrail.ZarrtrailError, match="names no image"):
        zarrtrail.export(f"{site.url}/all.zarr", tmp_path / "copy.zarr")
    assert not (tmp_path / "copy.zarr").exists()


def test_a_refused_head_request_is_no_absent_chunk(site):
    write_image(site.folder / "a.zarr")
    site.interfere = lambda method, path, *_: 405 if method == "HEAD" and path.endswith(".0") else None
    with pytest.raises(zarrtrail.ZarrtrailError, match="405"):
        zarrtrail.identity(f"{site.url}/a.zarr")
