import json

import pytest

import zarrtrail
from stores import SHARED, add_label, cli, copy_of, group, needs_shared, normalized, steps, write_plate

FULL_STEP = {
    "name": "Segment nuclei",
    "software": {"name": "cellpose", "version": "4.0.1"},
    "category_terms": [{"label": "image segmentation"}],
    "parameters": {"diameter": 30, "channels": ["DAPI"]},
    "inputs": [{"uri": "file:///data/my%20raw.zarr", "name": "my raw.zarr", "id": "ISCC:AAAA"}],
    "environment": {"name": "env.yaml", "uri": "https://example.org/env", "checksum": "sha256:ab"},
    "started": "2026-03-01T10:00:00.25+01:00",
    "ended": "2026-03-01T10:01:30.25+01:00",
    "snakemake:rule": "segment",
    "snakemake:wildcards": {"sample": "a"},
    "zarrtrail:command": ["python", "segment.py", "my raw.zarr"],
    "zarrtrail:slurm_job_id": "4711",
}


@pytest.fixture
def node_with(tmp_path):
    def write(history):
        document = {"zarr_format": 3, "node_type": "group", "attributes": {"provenance:steps": history}}
        (tmp_path / "zarr.json").write_text(json.dumps(document))
        return tmp_path

    return write


def test_the_timeline(node_with):
    later = {
        "software": {"name": "measure", "version": "1"},
        "zarrtrail:command": "mkdir out\n  measure out",
        "zarrtrail:recorded": "2026-03-02T08:00:00Z",
    }
    assert cli("log", node_with([FULL_STEP, later])).stdout == (
        "1. Segment nuclei (cellpose 4.0.1)\n"
        "   started      2026-03-01 10:00:00+01:00, took 0:01:30\n"
        "   category     image segmentation\n"
        "   rule         segment\n"
        "   wildcards    sample = a\n"
        "   command      python segment.py 'my raw.zarr'\n"
        "   Slurm job    4711\n"
        "   parameters   diameter = 30\n"
        '                channels = ["DAPI"]\n'
        "   inputs       /data/my raw.zarr  ISCC:AAAA\n"
        "   environment  env.yaml  https://example.org/env  sha256:ab\n"
        "\n"
        "2. measure 1\n"
        "   recorded     2026-03-02 08:00:00+00:00\n"
        "   command      mkdir out\n"
        "                measure out\n"
    )


def test_nodes_that_a_shallow_store_omits(raw, tmp_path, command):
    label = add_label(raw)
    zarrtrail.record(label, "stardist", "0.9")
    zarrtrail.record(raw / "1", "downscale", "2")
    result = copy_of(raw, tmp_path / "result.zarr")
    assert normalized(result, raw).result == "normalized"
    for node in ("labels/nuclei", "1"):
        assert not list((result / node).glob("*"))
        assert zarrtrail.log(result / node) == steps(raw / node) != []
    assert json.loads(command("log", result, "--json").stdout) == steps(result)
    assert "Pixel identity check" in command("log", result).stdout


def test_a_plates_inputs_are_cut_short_but_not_its_model(tmp_path, command):
    raw = write_plate(tmp_path / "raw.zarr", fields=3, levels=1)
    result = copy_of(raw, tmp_path / "result.zarr")
    (tmp_path / "model.pt").write_bytes(b"weights")
    zarrtrail.record(result, "cellpose", "4", inputs=[raw, tmp_path / "model.pt"])
    text = command("log", result).stdout
    assert "model.pt" in text
    assert "and 3 more" in text
    assert len(zarrtrail.log(result)[0]["inputs"]) == 7


@pytest.mark.parametrize(
    "odd", [None, 7, True, "", "\x1b[2J\ud800", [], [None, [1]], {}, {"name": {"a": []}}]
)
def test_any_key_may_hold_any_value(node_with, command, odd):
    keys = [*FULL_STEP, "category", "description", "outputs", "zarrtrail:recorded"]
    nested = {"software": {"name": odd, "entry_point": odd}, "inputs": [{"uri": odd, "name": odd, "id": odd}]}
    history = [{}, nested, dict.fromkeys(keys, odd), *(FULL_STEP | {key: odd} for key in keys)]
    node = node_with(history)
    text = (cli if isinstance(odd, str) and odd else command)("log", node).stdout
    assert f"\n{len(history)}. " in text
    assert "\x1b" not in text
    assert json.loads(command("log", node, "--json").stdout) == history


def test_times_that_cannot_be_subtracted_are_shown_as_they_are(node_with, command):
    text = command("log", node_with([FULL_STEP | {"ended": "2026-03-01T11:00:00"}])).stdout
    assert "ended        2026-03-01 11:00:00\n" in text
    assert "took" not in text


def test_no_history_and_bad_input(raw, tmp_path, node_with, command):
    done = command("log", raw)
    assert (done.stdout, "has no history" in done.stderr) == ("", True)
    assert json.loads(command("log", raw, "--json").stdout) == []
    assert "does not exist" in command("log", raw / "absent", status=2).stderr
    for history in ("text", [1]):
        assert "is not a list of steps" in command("log", node_with(history), status=2).stderr


@needs_shared
def test_histories_that_other_tools_wrote(tmp_path, command):
    examples = sorted((SHARED / "provenance/examples").rglob("*.json"))
    assert examples
    for example in examples:
        (node := tmp_path / example.stem).mkdir()
        is_v3 = "zarr_format" in json.loads(example.read_text())
        (node / ("zarr.json" if is_v3 else ".zattrs")).write_bytes(example.read_bytes())
        assert zarrtrail.log(node) == steps(node)
        text = command("log", node).stdout
        for step in steps(node):
            assert step.get("software", {}).get("name", "") in text


def test_the_entries_of_one_run_by_release_0_1_0_are_one_job(raw):
    for node, path in ((raw, "."), (add_label(raw), "labels/nuclei")):
        written = {"path": path, "uri": node.as_uri()}
        group(node).attrs["provenance:steps"] = [FULL_STEP | {"outputs": [written]}]
    text = zarrtrail.log(raw, methods=True)
    assert text.count("Segment nuclei") == 1 and "jobs" not in text
    assert 'wrote the label "nuclei"' in text
