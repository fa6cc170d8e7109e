"""`serve` answers as a static server on the restored store would, and never with a false 404."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin, urlsplit

import pytest

import zarrtrail
from stores import (
    add_label,
    contents,
    copy_of,
    files,
    normalized,
    pixels,
    referring,
    write_image,
    write_plate,
)
from zarrtrail.files import limits
from zarrtrail.ngff.array import StoredArray
from zarrtrail.view import answers, dropped


def ask(url, method="GET", **headers):
    """The answer, with its `body`. The path is sent as it is spelled."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    try:
        spelled = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, urlsplit(url).path, headers=spelled)
        answer = connection.getresponse()
        answer.body = answer.read()
        return answer
    finally:
        connection.close()


def mirror(url, folder):
    """Download everything that the listings lead to."""
    folder.mkdir()
    for link, name in re.findall(r'href="(.*?)">(.*?)<', ask(url).body.decode()):
        if name.endswith("/"):
            mirror(urljoin(url, link), folder / name)
        else:
            (folder / name).write_bytes(ask(urljoin(url, link)).body)
    return folder


@pytest.fixture
def shallow(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", compressors=None)
    result = copy_of(raw, tmp_path / "results/a.zarr")
    assert normalized(result, raw).result == "normalized"
    return result


@pytest.fixture
def url(shallow):
    with zarrtrail.serve(shallow) as server:
        yield server.urls[0]


def test_its_files_are_those_of_the_restored_store_and_nothing_is_written(tmp_path, zarr_format):
    raw = write_plate(tmp_path / "raw.zarr", ["A/1"], zarr_format=zarr_format)
    add_label(raw / "A/1/0")
    result = copy_of(raw, tmp_path / "result.zarr")
    (result / "A/1/0/0/my nötes #1.txt").write_text("a stray")
    full = contents(result)
    normalized(result, raw)
    before = files(raw), files(result)
    with zarrtrail.serve([result, result / "A/1/0/labels/nuclei"]) as server:
        assert contents(mirror(server.urls[0], tmp_path / "plate")) == full
        assert contents(mirror(server.urls[1], tmp_path / "label")) == contents(raw / "A/1/0/labels/nuclei")
    assert (files(raw), files(result)) == before


def test_ranges_tags_and_cors(url, tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_PIECE", 7)
    chunk, data = f"{url}/0/0.0.0", (tmp_path / "raw.zarr/0/0.0.0").read_bytes()
    head = ask(chunk, "HEAD")
    assert (head.status, head.headers["Content-Length"], head.body) == (200, "160", b"")
    for spelled, first, last in (("3-20", 3, 20), ("150-", 150, 159), ("-4", 156, 159), ("-999", 0, 159)):
        got = ask(chunk, Range=f"bytes={spelled}")
        assert (got.status, got.body) == (206, data[first : last + 1])
        assert got.headers["Content-Range"] == f"bytes {first}-{last}/160"
    assert [ask(chunk, Range=f"bytes={spelled}").status for spelled in ("160-", "-0")] == [416, 416]
    assert {ask(chunk, Range=spelled).body for spelled in ("bytes=0-1,4-5", "bytes=9-3", "lines")} == {data}
    tag = head.headers["ETag"]
    assert tag != ask(f"{url}/0/0.0.1").headers["ETag"]
    assert [ask(chunk, If_None_Match=given).status for given in (tag, '"old"')] == [304, 200]
    assert [ask(chunk, If_Match=given).status for given in (tag, '"old"')] == [200, 412]
    assert [ask(chunk, Range="bytes=0-1", If_Range=given).status for given in (tag, '"old"')] == [206, 200]
    for got in (head, ask(chunk, "OPTIONS"), ask(f"{url}/0/9.9.9")):
        assert got.headers["Access-Control-Allow-Origin"] == "*"
    assert [ask(chunk, method).status for method in ("PUT", "DELETE", "POST")] == [405] * 3


def test_nothing_is_served_without_the_token_or_from_outside(url, shallow, tmp_path):
    (tmp_path / "secret.txt").write_text("private")
    (tmp_path / "outer").mkdir()
    (tmp_path / "outer/.zattrs").write_text('{"a": "private"}')
    (tmp_path / "outer/.zgroup").write_text('{"a": "private"}')
    (shallow / "file").symlink_to(tmp_path / "secret.txt")
    (shallow / "folder").symlink_to("../../outer")
    (shallow / "0").symlink_to("../../outer")  # in the place of a dropped array
    (shallow / "inner").symlink_to(".zgroup")
    host, token, _ = url.rsplit("/", 2)
    assert urlsplit(url).hostname == "127.0.0.1" and len(token) >= 32
    for path in ("/", "/a.zarr/.zattrs", f"/{token[:-1]}/a.zarr/.zattrs", f"/{token}0/"):
        got = ask(host + path)
        assert got.status == 403 and token.encode() not in got.body
    for status, paths in {
        400: ["../../secret.txt", "%2e%2e/%2E%2E/secret.txt", "..%2f..%2fsecret.txt", "0/%00"],
        404: [f"/{tmp_path}/secret.txt", "%252e%252e/secret.txt", ".zarrtrail-shallow.json", "%ff"],
        500: ["file", "folder", "folder/.zattrs", "0"],
        200: ["inner", "0/.zattrs"],
    }.items():
        for got in (ask(f"{url}/{path}") for path in paths):
            assert got.status == status and b"private" not in got.body
    assert ask(f"{url}/0/.zgroup").status != 200


@pytest.mark.parametrize("large", [None, "array", "chunk"])
@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize("harm", ["changed", "chunk lost", "gone"])
def test_a_changed_or_missing_source_is_a_500(tmp_path, monkeypatch, caplog, harm, read_before, large):
    if large:
        monkeypatch.setattr(limits, "QUICK_TO_CHECK", 0)
    if large == "chunk":
        monkeypatch.setattr(dropped, "_SMALL", 0)
    raw = write_image(tmp_path / "raw.zarr", compressors=None)
    referring(result := copy_of(raw, tmp_path / "a.zarr"), raw)
    with zarrtrail.serve(result) as server:
        chunk = f"{server.urls[0]}/0/0.0.0"
        assert not read_before or ask(chunk).status == 200
        if harm == "changed":
            (raw / "0/0.0.0").write_bytes(bytes(160))
        else:
            shutil.rmtree(raw) if harm == "gone" else (raw / "0/0.0.0").unlink()
        assert [ask(chunk, method).status for method in ("GET", "HEAD")] == [500, 500]
    assert len(caplog.messages) == 1 and "its source" in caplog.text


def test_one_chunk_of_a_large_array_is_checked_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "QUICK_TO_CHECK", 0)
    values = pixels()
    values[1] = 0
    raw = write_image(tmp_path / "raw.zarr", values)
    normalized(result := copy_of(raw, tmp_path / "a.zarr"), raw)
    hashed, blocks = [], StoredArray.blocks
    monkeypatch.setattr(StoredArray, "blocks", lambda self, key: hashed.append(key) or blocks(self, key))
    with zarrtrail.serve(result) as server, ThreadPoolExecutor(64) as clients:
        bodies = set(clients.map(lambda _: ask(f"{server.urls[0]}/0/0.1.1").body, range(64)))
        assert (bodies, set(hashed)) == ({(raw / "0/0.1.1").read_bytes()}, {"0.1.1"})
        assert ask(f"{server.urls[0]}/0/1.0.0").status == 404  # the step never wrote it


def test_a_file_that_changes_half_way_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_PIECE", 7)
    store, send = write_image(tmp_path / "a.zarr", compressors=None), answers.Handler._send
    monkeypatch.setattr(
        answers.Handler, "_send", lambda *given: send(*given) or os.utime(store / "0/0.0.0", (1, 1))
    )
    with zarrtrail.serve(store) as server, pytest.raises(http.client.IncompleteRead):
        ask(f"{server.urls[0]}/0/0.0.0")


def test_a_store_may_change_its_form_while_it_is_served(url, shallow, tmp_path):
    raw, chunk = tmp_path / "raw.zarr", f"{url}/0/0.0.0"
    data = ask(chunk).body
    for change in (lambda: zarrtrail.restore(shallow), lambda: normalized(shallow, raw)):
        change()
        assert ask(chunk).body == data
    shutil.rmtree(shallow)
    assert ask(chunk).status == ask(f"{url}/.zattrs").status == 500


def test_the_command_prints_urls_and_an_index(shallow, tmp_path):
    shutil.make_archive(tmp_path / "results/<b> a.zarr", "zip", tmp_path / "raw.zarr")
    copy_of(tmp_path / "raw.zarr", tmp_path / "results/more/a.zarr")
    command = [sys.executable, "-m", "zarrtrail", "serve", tmp_path / "results"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            urls = [process.stdout.readline().strip() for _ in range(3)]
            index = ask(urljoin(urls[0], ".")).body.decode()
            found = [json.loads(ask(f"{url}/.zattrs").body) for url in urls]
        finally:
            process.send_signal(signal.SIGINT)
        rest, errors = process.communicate()
    assert [url.rpartition("/")[2] for url in urls] == ["_b__a.zarr", "a.zarr", "2-a.zarr"]
    assert all(url in index for url in urls) and "<b> a" not in index
    assert all("multiscales" in attributes for attributes in found)
    tunnel = f"ssh -L {urlsplit(urls[0]).port}:127.0.0.1:{urlsplit(urls[0]).port} "
    assert tunnel in index and tunnel in errors
    assert (process.returncode, rest) == (0, "")


def test_bad_input(url, shallow, tmp_path, command):
    (tmp_path / "empty").mkdir()
    for arguments, message in (
        ([tmp_path / "missing"], "does not exist"),
        ([tmp_path / "empty"], "holds none"),
        ([shallow / "labels"], "has no group or array labels"),
        ([shallow, "--port", urlsplit(url).port], "is taken"),
    ):
        assert message in command("serve", *arguments, status=2).stderr
