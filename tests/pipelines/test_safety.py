"""Sources that vanish or change, and readers that a rule does not declare."""

import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import zarrtrail
from snakefiles import brighten, label, reader, rule, store, target
from stores import contents, files, user_steps

STORAGE_PLUGIN = '''
"""demo://PATH is a local folder."""
import os, shutil
from snakemake_interface_storage_plugins import storage_object as objects, storage_provider as providers
class StorageProvider(providers.StorageProviderBase):
    example_queries = classmethod(lambda cls: [])
    is_valid_query = classmethod(lambda cls, q: providers.StorageQueryValidationResult(q, q.startswith("demo://")))
    rate_limiter_key = default_max_requests_per_second = use_rate_limiter = lambda *_: False
class StorageObject(objects.StorageObjectRead, objects.StorageObjectWrite):
    async def inventory(self, cache): pass
    get_inventory_parent = cleanup = lambda self: None
    local_suffix = lambda self: self.query.removeprefix("demo://")
    exists = lambda self: os.path.exists(self.local_suffix())
    mtime = lambda self: os.path.getmtime(self.local_suffix())
    size = lambda self: 0
    retrieve_object = lambda self: shutil.copytree(self.local_suffix(), self.local_path(), dirs_exist_ok=True)
    store_object = lambda self: shutil.copytree(self.local_path(), self.local_suffix())
    remove = lambda self: shutil.rmtree(self.local_suffix())
'''


def test_the_pool_keeps_a_copy_of_raw_data_unless_that_is_stable(pipeline):
    p = pipeline
    (p.folder / "archive").mkdir()
    kept = p.add_sample("kept", seed=1).rename(p.folder / "archive/kept.zarr")
    from_archive = label("b", "raw").replace("data/raw.zarr", "archive/kept.zarr")
    p.write(target(store("a"), store("b")) + label("a", "raw") + from_archive, stable="archive")
    before = files(p.raw)
    p.run()
    assert files(p.raw) == before
    assert [found["sources"] for found in p.summary()["artifacts"]] == [[str(p.pool)], [str(kept)]]
    assert (kept / "0/0.0").stat().st_nlink == (p.raw / "0/0.0").stat().st_nlink == 1
    shutil.rmtree(p.folder / "results/zarrtrail")  # by mistake
    assert "run: zarrtrail protect" in p.run()
    assert zarrtrail.protect(p.folder / "results").protected == (str(p["a"]),)
    chunk = (p.raw / "0/0.0").read_bytes()
    shutil.rmtree(p.raw)
    assert contents(p.restored("a"))["0/0.0"] == chunk


@pytest.mark.slow
def test_without_hard_links_the_pool_gets_copies(pipeline):
    p = pipeline
    no_links = (
        "import os\ndef refuse(*_, **__): raise OSError(18, 'Invalid cross-device link')\nos.link = refuse\n"
    )
    p.write(target(store("b")) + label("a", "raw") + label("b", "a"), after=no_links)
    p.run()
    chunk = (p.raw / "0/0.0").read_bytes()
    shutil.rmtree(p.raw)
    assert (p.shallow(), p.summary()["problems"]) == (["a", "b"], [])
    assert contents(p.restored("b"))["0/0.0"] == chunk


@pytest.mark.slow
def test_a_storage_plugins_copies_are_no_stores_and_the_history_names_the_remote(pipeline, tmp_path):
    p = pipeline
    (tmp_path / "snakemake_storage_plugin_demo").mkdir()
    (tmp_path / "snakemake_storage_plugin_demo/__init__.py").write_text(STORAGE_PLUGIN)
    remote = "storage.demo('demo://data/raw.zarr')"
    rules = "".join(
        rule(name, remote, output, f"python step.py label {{input}} {{output}} {name}")
        for name, output in (
            ("a", "directory('results/a.zarr')"),
            ("b", "directory('results/b.zarr')"),
            ("up", "storage.demo(directory('demo://bucket/up.zarr'))"),
        )
    )
    first = "storage:\n    provider='demo'\nrule all:\n    input: 'results/a.zarr', 'results/b.zarr', UP\n"
    p.write(first.replace("UP", "storage.demo('demo://bucket/up.zarr')") + rules)
    p.run("--local-storage-prefix", "results/scratch", env={"PYTHONPATH": str(tmp_path)})
    assert [found["path"] for found in p.summary()["artifacts"]] == ["a.zarr", "b.zarr"]
    assert p.shallow() == ["b"]  # the pixels live on in the other
    assert contents(p.restored("b"))["0/0.0"] == (p.raw / "0/0.0").read_bytes()
    (step,) = zarrtrail.log(p.folder / "bucket/up.zarr")
    assert (step["inputs"][0]["uri"], step["outputs"][0]["uri"]) == (
        "demo://data/raw.zarr",
        "demo://bucket/up.zarr",
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stable": "."}, "holds an output of rule"),
        (
            {"stable": "data", "steps": {"spoil": {"in_place": store("raw")}}},
            "which a rule modifies in place",
        ),
    ],
)
def test_a_stable_place_that_the_workflow_writes_to_is_refused(pipeline, settings, message):
    spoil = rule("spoil", repr(store("raw")), 'touch("done")', "python step.py brighten {input} {input} 9")
    pipeline.write(target(store("a"), "done") + label("a", "raw") + spoil, **settings)
    before = files(pipeline.raw)
    assert message in pipeline.run(fails=True)
    assert files(pipeline.raw) == before


def test_parallel_jobs_that_write_through_links_do_not_reach_a_pin(pipeline):
    """Neither needs a setting. The param names another well than the job writes to."""
    p = pipeline
    p.write(
        """
        rule all:
            input: expand("flags/{c}.done", c=[1, 2])
        rule convert:
            output: directory("results/plate.zarr")
            shell: "python step.py plate data/raw.zarr {output} 3"
        rule copy:
            input: "results/plate.zarr"
            output: directory("results/copy.zarr")
            shell: "cp -r {input} {output}"
        rule edit:
            input: "results/plate.zarr"
            output: touch("flags/{c}.done")
            params: reference="results/plate.zarr/A/3"
            shell: "F={input}/A/{wildcards.c}/0; python step.py brighten $F $F 9"
        """
    )
    p.run("results/copy.zarr")
    before = contents(p.restored("copy"))
    p.run()
    assert [(p["plate"] / f"A/{c}/0/0/0.0").read_bytes()[0] for c in "123"] == [209, 209, 203]
    assert contents(p.restored("copy")) == before


WRITERS = """
rule all:
    input: "results/copy.zarr", "results/made.zarr/labels/m1"
rule MAKER:
    input: "data/raw.zarr"
    output: "made.csv"
    params: store="results/made.zarr", amount=config["amount"]
    shell: "cp -rT {input} {params.store}; python step.py brighten {params.store} {params}; echo 1 > {output}"
rule copy:
    input: "made.csv"
    output: directory("results/copy.zarr")
    params: "results/made.zarr"
    shell: "cp -r {params} {output}"
rule label:
    input: "results/copy.zarr"
    output: directory("results/made.zarr/labels/m{n}")
    params: "results/made.zarr"
    shell: "python step.py add {params} m1; python step.py brighten {params} {params} 9"
"""


@pytest.mark.parametrize(
    "rerun", [["--forcerun", "renamed", "--until", "renamed"], []], ids=["maker", "label"]
)
@pytest.mark.slow
def test_a_maker_that_runs_again_and_a_labelling_job_do_not_reach_a_pin(pipeline, rerun):
    pipeline.write(WRITERS.replace("MAKER", "first"))
    pipeline.run(store("copy"), "--config", "amount=1")
    pipeline.write(WRITERS.replace("MAKER", "renamed"))
    pipeline.run(*rerun, "--config", f"amount={9 if rerun else 1}")
    assert (pipeline["made"] / "0/0.0").read_bytes()[0] == 209
    assert contents(pipeline.restored("copy"))["0/0.0"][0] == 201


def test_a_store_stays_full_while_a_link_leads_into_it(pipeline):
    p = pipeline
    link = "mkdir -p {output}/0; cp {input}/.z[ag]* {output}; cp {input}/0/.zarray {output}/0; "
    view = rule(
        "view", repr(store("a")), "directory('out/view.zarr')", link + "ln -sr {input}/0/0.* {output}/0"
    )
    p.write(target("out/view.zarr") + label("a", "raw") + view)
    p.run()
    assert "a symbolic link in out/view.zarr leads into it" in p.reason("a")
    shutil.rmtree(p.folder / ".snakemake")
    p.run("--force", store("a"))
    assert (p.folder / "out/view.zarr/0/0.0").read_bytes() == (p.raw / "0/0.0").read_bytes()
    shutil.rmtree(p.folder / "results/zarrtrail")  # as if the link were older than the two lines
    p.run("--force", store("a"))
    assert p.shallow() == []
    shutil.rmtree(p.folder / "out")
    p.run("--force", store("a"))
    assert p.shallow() == ["a"]


READERS = """
rule all:
    input: "archive.tar", "waited", "by_function", "by_command", "results/inner.zarr/0/0.0"
rule segment:
    input: "data/raw.zarr"
    output: directory("results/{name}/s.zarr"), touch("{name}.done")
    shell: "python step.py label {input} {output[0]} a"
rule listed:
    input: "{name}.done"
    output: "{name}.list"
    shell: "echo 1 > {output}"
rule archive:
    input: "folder.list"
    params: folders={"stores": "results/folder"}
    output: "archive.tar"
    shell: "tar cf {output} {params.folders[stores]}"
rule relay:
    input: "flag.done"
    output: "relayed"
    shell: "touch {output}"
rule by_flag:
    input: "relayed"
    output: "waited"
    shell: "python step.py read results/flag/s.z* {output}"
rule by_function:
    input: "function.list"
    params: lambda wildcards: "results/function/s.zarr"
    output: "by_function"
    shell: "python step.py read {params} {output}"
rule by_command:
    input: "command.list"
    output: "by_command"
    shell: "python step.py read results/command/s.zarr {output}"
rule inner:
    input: "data/raw.zarr"
    output: "results/inner.zarr/0/0.0"
    shell: "cp -r {input}/. results/inner.zarr"
"""


def test_readers_get_their_pixels_however_they_name_the_store(pipeline):
    p = pipeline
    p.write(READERS)
    readers = ["archive", "by_flag", "by_function", "by_command"]
    for restores, arguments in ((0, []), (4, ["--forcerun", *readers])):
        assert p.run(*arguments).count("zarrtrail: restoring") == restores
        with tarfile.open(p.folder / "archive.tar") as archive:
            assert "results/folder/s.zarr/0/0.0" in archive.getnames()
        assert p.shallow() == ["s"] * 4
    read = {step["name"]: [item["uri"] for item in step["inputs"]] for step in p.measuring_steps()}
    assert (p.folder / "results/flag/s.zarr").as_uri() in read["by_flag"]
    assert "a rule names results/inner.zarr/0/0.0" in p.reason("inner")
    assert "Nothing to be done" in p.run()


def test_a_change_by_a_rule_that_measures_is_recorded_unless_the_store_is_raw_data(pipeline):
    both = "python step.py add {input[0]} more; python step.py add {input[1]} more; echo 1 > {output}"
    measure = rule("measure", f"{store('fixed')!r}, 'data/other.zarr'", "'results/m.csv'", both)
    other = pipeline.add_sample("other", seed=1)
    pipeline.write(target("results/m.csv") + brighten("fixed", "raw") + measure)
    assert "zarrtrail.steps.measure.in_place" in pipeline.run()
    assert user_steps(pipeline["fixed"] / "labels/more") == ["measure"]
    assert user_steps(other) == user_steps(other / "labels/more") == []
    assert [problem["path"] for problem in pipeline.summary()["problems"]] == [str(other)]


class TestThePipelineBehavesAsBefore:
    def test_with_two_runs_at_once(self, pipeline):
        pipeline.add_sample("second", seed=1)
        pipeline.write(
            """
            rule all:
                input: f"results/{config['sample']}.txt"
            rule a:
                input: "data/{s}.zarr"
                output: directory("results/{s}.zarr")
                shell: "python step.py meet {wildcards.s} 2; python step.py label {input} {output} a"
            rule read:
                input: "results/{s}.zarr"
                output: "results/{s}.txt"
                shell: "python step.py read {input} {output}; "
                    "until [ {wildcards.s} = second -o -e go ]; do sleep .1; done"
            """
        )
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(pipeline.run, "--config", "sample=raw")
            try:
                second = pipeline.run("--config", "sample=second")
            finally:
                (pipeline.folder / "go").touch()
        assert "restoring" not in first.result() + second
        assert pipeline.shallow() == ["raw", "second"]

    @pytest.mark.slow
    def test_with_the_results_folder_as_an_output(self, pipeline):
        copy = rule(
            "a", repr(store("raw")), "directory('results')", "mkdir results; cp -r {input} results/a.zarr"
        )
        pipeline.write(target("results") + copy)
        pipeline.run()
        assert pipeline.shallow() == ["a"]
        assert (pipeline.folder / "results-zarrtrail/zarrtrail/report.html").exists()
        assert "Nothing to be done" in pipeline.run()

    @pytest.mark.slow
    def test_with_a_cache_that_only_some_rules_use(self, any_pipeline, tmp_path):
        p = any_pipeline
        (tmp_path / "cache").mkdir()
        cached = rule("b", "[]", f"directory({store('b')!r})", "cp -r data/raw.zarr {output}", "cache: True")
        p.write(target(store("a"), store("b")) + label("a", "raw") + cached)
        p.run("--cache", env={"SNAKEMAKE_OUTPUT_CACHE": str(tmp_path / "cache")})
        assert (p.shallow(), user_steps(p["b"])) == (["a"], ["b"])

    @pytest.mark.slow
    def test_in_a_copy_without_snakemakes_files(self, pipeline, tmp_path):
        pipeline.write(target(store("a")) + label("a", "raw") + reader("c", "a"))
        pipeline.run()
        ignored = shutil.ignore_patterns(".snakemake*", "ledger")
        pipeline.folder = shutil.copytree(pipeline.folder, tmp_path / "copy", ignore=ignored)
        shutil.rmtree(tmp_path / "project")
        shutil.rmtree(pipeline.folder / "data")  # so the rule that made the store is not in the DAG
        pipeline.run("results/c.txt")
        assert (pipeline.folder / "results/c.txt").read_bytes() == (pipeline["a"] / "0/0.0").read_bytes()


SIMULATED = {
    "the DAG is prepared past the instance": ("del workflow._prepare_dag", "without calling zarrtrail"),
    "the action is taken before it is wrapped": (
        "for _rule in workflow.rules:\n"
        "    _taken = property(lambda _, action=_rule.run_func: action, lambda *_: None)\n"
        "    _rule.__class__ = type('Rule', (type(_rule),), {'run_func': _taken, '__slots__': ()})",
        "rule a: it ran untracked",
    ),
    "flags has another name": (
        "import sys, snakemake.io\n"
        "def _flags(file, flags=snakemake.io._IOFile.flags.fget):\n"
        "    if sys._getframe(1).f_globals['__name__'].startswith('zarrtrail'):\n"
        "        raise AttributeError('flags')\n"
        "    return flags(file)\n"
        "snakemake.io._IOFile.flags = property(_flags)",
        "does not recognise",
    ),
}


@pytest.mark.parametrize("change", SIMULATED)
def test_a_change_to_snakemakes_private_api_fails_loudly(pipeline, change):
    code, message = SIMULATED[change]
    pipeline.write(target(store("a")) + label("a", "raw"), after=code)
    log = pipeline.run(fails=True)
    assert message in log
    assert "Traceback" not in log
    if "untracked" in message:
        assert (pipeline["a"] / "0/0.0").exists()
        assert [problem["path"] for problem in pipeline.summary()["problems"]] == ["rule a"]
