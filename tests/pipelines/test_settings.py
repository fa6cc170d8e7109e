import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from stores import PROJECT
from zarrtrail import InputError
from zarrtrail.snakemake.settings import Settings, StepSettings

RULES = ["segment", "export", "add_tables"]


def read(text):
    return Settings.read(yaml.safe_load(text), RULES)


def test_the_documented_settings_are_the_real_ones():
    schema = json.loads((PROJECT / "config/config.schema.json").read_text())
    assert schema["properties"]["zarrtrail"]["properties"].keys() == Settings.model_fields.keys()
    assert schema["$defs"]["step"]["properties"].keys() == StepSettings.model_fields.keys()
    defaults = yaml.safe_load((PROJECT / "config/config.yaml").read_text())
    example = yaml.safe_load(
        re.search("```yaml(.*?)```", (PROJECT / "config/README.md").read_text(), re.DOTALL)[1]
    )
    for config in (defaults, example):
        jsonschema.validate(config, schema)
    assert Settings.read(defaults["zarrtrail"], RULES) == Settings()
    assert Settings.read(example["zarrtrail"], RULES).step("add_tables").in_place == ("plate",)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("", "{}"),
        ("steps: {segment: }", "steps: {segment: {}}"),
        ("keep_full: export", "keep_full: [export]"),
        ("results: ./out/", "results: out"),
        ("{contract: '2', embed_iscc: 'True'}", "{contract: 2, embed_iscc: true}"),
        ("steps: {segment: {version: 4}}", "steps: {segment: {version: '4'}}"),
        ("steps: {segment: {version: 2026-01-02}}", "steps: {segment: {version: '2026-01-02'}}"),
    ],
)
def test_settings_as_people_type_them(typed, clean):
    assert read(typed) == read(clean)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("result: out", "zarrtrail: unknown key 'result'; did you mean 'results'?"),
        ("steps: {segment: {sofware: x}}", "zarrtrail.steps.segment: unknown key 'sofware'"),
        ("steps: {segmnt: {}}", "no rule above the include is named 'segmnt'; did you mean 'segment'?"),
        ("keep_full: [exprot]", "zarrtrail.keep_full: no rule"),
        ("keep_full: export, results/a.zarr", "write a list"),
        ("steps: {segment: {version: 1.10}}", "put the version in quotes"),
        ("contract: 3", "zarrtrail.contract"),
        ("contract: yes", "zarrtrail.contract"),
        ("task_id: 7", "zarrtrail.task_id"),
        ("true", "expected keys with values"),
    ],
)
def test_wrong_settings_are_named(typed, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(typed)


@pytest.mark.parametrize(
    ("entry", "kept"),
    [
        *(
            (entry, True)
            for entry in ("export", "a[1].zarr", "*.zarr", "results/", "./results/x/a*", "/p/results/*")
        ),
        ("results/{sample}/{name}.zarr", True),
        ("results\\x\\*.zarr", True),
        (" results/x ", True),
        *((entry, False) for entry in ("segment", "b.zarr", "results/y/*", "x/")),
    ],
)
def test_what_keep_full_matches(entry, kept):
    settings = Settings.read({"keep_full": entry}, RULES)
    assert settings.keeps_full("export", Path("/p/results/x/a[1].zarr"), Path("/p")) == kept
