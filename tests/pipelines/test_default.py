"""With no setting, every result is an ordinary store with a history."""

import json
import shlex
import shutil
import subprocess

import pytest

import zarrtrail
from pages import page_text
from snakefiles import CHAIN, brighten, label, reader, rule, store, target
from stores import as_ordinary_user, chunk_files, cli, contents, files, user_steps


def hidden_entries(store):
    return [path.name for path in store.rglob(".*") if path.name.startswith((".zarrtrail", ".biomero"))]


def test_results_need_nothing_else_and_can_be_edited(any_pipeline, tmp_path):
    p = any_pipeline
    p.write(CHAIN, mode=None)
    log = p.run()
    assert "2 stores are full. The setting `mode: shallow` would save about" in log
    assert [artifact["nodes"]["."] for artifact in p.summary()["artifacts"]] == ["unchanged"] * 2
    assert (p.folder / "results/.biomero-shallow-batch.json").exists() and not p.pool.exists()
    assert [len(hidden_entries(p[name])) for name in "ab"] == [1, 1]
    assert {file.stat().st_nlink for file in chunk_files(p.folder)} == {1}
    subprocess.run(as_ordinary_user("sh", "-c", 'echo edited > "$0"', p["a"] / "0/0.0"), check=True)
    archived, chunk = p["b"].rename(tmp_path / "archived.zarr"), (p.raw / "0/0.0").read_bytes()
    shutil.rmtree(p.folder)
    assert (archived / "0/0.0").read_bytes() == chunk
    assert user_steps(archived) == ["a", "b"]
    assert zarrtrail.verify(archived, deep=True).ok


def test_a_job_that_only_reads_a_store_changes_no_file_in_it(pipeline):
    pipeline.write(target(store("a")) + label("a", "raw") + reader("c", "a"), mode=None)
    pipeline.run()
    before = files(pipeline["a"])
    pipeline.run("results/c.txt")
    assert files(pipeline["a"]) == before


def test_the_command_on_the_page_reruns_no_job(pipeline):
    pipeline.write(CHAIN, mode=None)
    pipeline.run()
    page, before = pipeline.folder / "results/zarrtrail/report.html", files(pipeline["b"])
    assert "snakemake -" not in page_text(page)
    command = page_text(page).partition("To check again, run: zarrtrail ")[2]
    cli(*shlex.split(command))
    assert files(pipeline["b"]) == before
    assert pipeline.rules_run() == []


EDITS_OF_ONE_DOCUMENT = """
rule all:
    input: "label.done", "note.done"
rule convert:
    output: directory("results/plate.zarr")
    shell: "python step.py plate data/raw.z* {output} 2"
rule label:
    input: "results/plate.zarr"
    output: touch("label.done")
    params: "results/plate.zarr/A/1"
    shell: "python step.py meet label 2; python step.py add {params}/0 cells"
rule note:
    input: "results/plate.zarr"
    output: touch("note.done")
    shell: "cp {input}/.zattrs read; python step.py meet note 2; "
        "until [ -e label.done ]; do sleep .05; done; "
        "sed 's/^{{/{{\\"note\\": 1,/' read > {input}/.zattrs"
"""


def test_a_step_waits_while_another_job_may_be_editing_its_document(pipeline):
    pipeline.write(EDITS_OF_ONE_DOCUMENT, mode=None)
    pipeline.run()
    assert json.loads((pipeline["plate"] / ".zattrs").read_text())["note"] == 1
    assert sorted(user_steps(pipeline["plate"])) == ["convert", "label", "note"]
    assert len(hidden_entries(pipeline["plate"])) <= 1


@pytest.mark.parametrize("mode", [None, "shallow"])
@pytest.mark.slow
def test_a_shadow_jobs_private_copy_stays_private(pipeline, mode):
    p = pipeline
    edit = "echo edited > {input}; cp {input} {output}"
    scratch = rule("scratch", "'results/a.zarr/0/0.0'", "'seen'", edit, "shadow: 'copy-minimal'")
    p.write(target(store("a")) + label("a", "raw") + scratch, mode=mode)
    p.run()
    p.run("seen")
    assert (p.folder / "seen").read_text() == "edited\n"
    assert contents(p.restored("a"))["0/0.0"] == (p.raw / "0/0.0").read_bytes()


def test_the_results_folder_follows_the_pathvar(pipeline):
    rules = label("a", "raw").replace("results/", "<results>/")
    pipeline.write('pathvars:\n    results="out"\n' + target("<results>/a.zarr") + rules, mode=None)
    pipeline.run()
    assert (pipeline.folder / "out/zarrtrail/report.html").exists()
    assert not (pipeline.folder / "results").exists()


FROM_A_QUEUE = """
import queue
waiting, finished = queue.Queue(), object()
for item in ("results/a.zarr", "results/b.zarr", finished):
    waiting.put(item)
rule all:
    input: from_queue(waiting, finish_sentinel=finished)
"""


@pytest.mark.slow
def test_inputs_from_a_queue(pipeline):
    pipeline.write(FROM_A_QUEUE + label("a", "raw") + label("b", "a"), mode=None)
    pipeline.run("--queue-input-wait-time", "1")
    assert user_steps(pipeline["b"]) == ["a", "b"]
    assert len(pipeline.summary()["artifacts"]) == 2


def test_a_first_rule_with_an_output_is_the_target(any_pipeline):
    any_pipeline.write(brighten("a", "raw"), mode=None)
    assert "1 store is full" in any_pipeline.run()
    assert "Nothing to be done" in any_pipeline.run()


def test_a_secret_from_the_config_reaches_no_file_of_ours(pipeline):
    secret = "s3cr3t-Tr0ub4dor"
    command = "python step.py label {input} {output} a; python step.py add {input} b # {config[password]}"
    pipeline.write(
        f"config['password'] = {secret!r}\n"
        + rule("a", repr(store("raw")), f"directory({store('a')!r})", command),
        mode=None,
    )
    pipeline.run()
    written = [file for file in (pipeline.folder / "results").rglob("*") if file.is_file()]
    assert pipeline.summary()["problems"] and not any(
        secret.encode() in file.read_bytes() for file in written
    )


NOTING_LIMITS = """
import zarrtrail.files.workers as workers
def noting(limit, budget=workers.memory_budget):
    with open("limits", "a") as log:
        print(limit, file=log)
    return budget(limit)
workers.memory_budget = noting
"""


def test_hashing_is_given_the_rules_memory(any_pipeline):
    any_pipeline.write(label("a", "raw", extra="resources: mem_mb=300"), after=NOTING_LIMITS, mode=None)
    any_pipeline.run()
    assert "300000000" in (any_pipeline.folder / "limits").read_text().split()


def test_a_run_blocks_warning_reaches_the_output(any_pipeline):
    block = "rule a:\n    input: 'data/raw.zarr'\n    output: 'table'\n    run:\n"
    any_pipeline.write(
        block + "        shell('python step.py add {input} more; echo 1 > {output}')\n", mode=None
    )
    assert any_pipeline.run().count("this input was modified while rule a ran") == 1
