import json
import shlex
import sys
from urllib.parse import quote, quote_plus

import jsonschema
import pytest

import zarrtrail
from stores import SHARED, add_label, attributes, copy_of, edit_json, needs_shared, steps, write_image
from zarrtrail.provenance import secrets
from zarrtrail.provenance.secret_values import secrets_in
from zarrtrail.provenance.secrets import learn_secrets, mask, mask_text, mask_uri


@pytest.fixture(autouse=True)
def no_secret_outlives_its_test(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", set())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"omero": {"password": "x", "user": "me"}}, {"omero": {"password": "***", "user": "me"}}),
        ({"apiKey": 1, "AWS_SECRET_ACCESS_KEY": "x"}, {"apiKey": "***", "AWS_SECRET_ACCESS_KEY": "***"}),
        ({"token": "abcdefgh", "run": "up abcdefgh"}, {"token": "***", "run": "up ***"}),
        ("up --password 'a b' --token=x -v", "up --password *** --token=*** -v"),
        (["up", "--api-key", "x", "y"], ["up", "--api-key", "***", "y"]),
        ("PGPASSWORD=x psql", "PGPASSWORD=*** psql"),
        ("curl -u me:pw -H 'Authorization: Bearer abc'", "curl -u me:*** -H 'Authorization: Bearer ***'"),
        ("s3://id:p@ss@bucket/k?X-Amz-Signature=f0&a=1", "s3://id:***@bucket/k?X-Amz-Signature=***&a=1"),
        ({"db_pass": "x", "github_token": "x"}, {"db_pass": "***", "github_token": "***"}),
        ("use hf_" + "a" * 30, "use ***"),
        ('--config {"secret": "x"}', '--config {"secret": ***}'),
    ],
)
def test_credentials_are_masked(given, expected):
    assert mask(given) == expected


@pytest.mark.parametrize(
    "given",
    [
        {
            "high_pass": 3,
            "passes": 2,
            "author": "A",
            "key": "nuclei",
            "tokenizer": "x",
            "token_file": "t.txt",
        },
        {"n_pass": 3, "pass_band": "low", "qc_pass": "nuclei", "pass": "second", "patch_token_size": 16},
        {"cls_token": "[CLS]", "max_token": 512, "secret_key_path": "k", "auth": "none", "password": ""},
        {"secretion": "high", "bypass": "x", "password_length": 12, "use_token": True, "pwd": "results"},
        ["up", "--no-password", "--verbose", "--n-pass", "3"],
        "the bearer of hf_model_for_the_segmentation_of_nuclei: sort -u a:b --token $TOKEN x?key=nuclei",
        "filter --low-pass 3 http://host:8080/a@b docker run -u 0:0 image@sha256:ab",
    ],
)
def test_ordinary_parameters_are_not(given):
    assert mask(given) == given


def test_masking_warns_with_the_key_and_spares_what_names_the_step(tmp_path, caplog):
    store = write_image(tmp_path / "a.zarr", levels=1)
    parameters = {"omero": {"password": "cellpose"}, "n_pass": 2}
    zarrtrail.record(store, "cellpose", "4", name="cellpose, token=3a", parameters=parameters)
    (step,) = steps(store)
    assert (step["name"], step["software"]["name"]) == ("cellpose, token=3a", "cellpose")
    assert step["parameters"] == {"omero": {"password": "***"}, "n_pass": 2}
    assert caplog.messages == ["parameters.omero.password holds a secret, which is recorded as ***"]


@pytest.mark.parametrize(
    "config",
    [
        {"omero_password": "Hunter2Hunter2"},
        {"omero": {"pass": "Hunter2Hunter2"}},
        {"servers": [{"user": "me", "pw": "Hunter2Hunter2"}]},
        {"api": {"key": "Hunter2Hunter2"}},
        {"credentials": {"lab": "Hunter2Hunter2"}},
        {"slack_webhook": "Hunter2Hunter2"},
        {"notify": "https://hooks.slack.com/services/Hunter2Hunter2"},
        {"database": "postgresql://me:Hunter2%48unter2@host/db"},
    ],
)
def test_a_secret_of_the_config_is_masked_once_it_is_learnt(config):
    assert mask_text("login -wHunter2Hunter2") == "login -wHunter2Hunter2"
    learn_secrets(config)
    assert mask_text("login -wHunter2Hunter2") == "login -w***"


def test_a_config_that_holds_itself_is_read_once():
    config = {"password": "Hunter2Hunter2"}
    config["again"] = [config, config]
    learn_secrets(config)
    assert mask_text("Hunter2Hunter2") == "***"


@pytest.mark.parametrize("secret", ['it\'s $a/b "c"+é\\', "a'b c"])
@pytest.mark.parametrize(
    ("spell", "expected"),
    [
        (str, "***"),
        (shlex.quote, "'***'"),
        (quote, "***"),
        (quote_plus, "***"),
        (lambda text: quote(quote(text)).lower(), "***"),
        (json.dumps, '"***"'),
        (lambda text: "".join(c if c.isalnum() else f"\\{c}" for c in text), "***"),
    ],
)
def test_each_spelling_of_a_secret_is_masked(secret, spell, expected):
    learn_secrets({"password": secret})
    assert mask_text(f"tool {spell(secret)} -v") == f"tool {expected} -v"


def test_a_short_secret_is_masked_only_as_a_word_or_after_a_short_option():
    learn_secrets({"password": "cell", "db_pass": 2026, "secret": "sha256", "api_key": "ISCC"})
    assert mask_text("db -pcell -w 2026 x=cell a%20cell") == "db -p*** -w *** x=*** a%20***"
    ordinary = f"cellpose --subcell n_cell 12026 0.2026 2026-01-02T03:04:05Z sha256:{'2026' * 16} ISCC:KAA2"
    assert mask_text(ordinary) == ordinary


def test_numbers_and_keys_are_masked():
    learn_secrets({"password": 471108, "secrets": ["first-one", "second-one"]})
    given = {"pin": 471108, "size": 4711, "first-one": 1, "second-one": 2, "checksum": "first-one"}
    assert mask(given) == {"pin": "***", "size": 4711, "***": 1, "****": 2, "checksum": "***"}


@pytest.mark.parametrize(
    ("name", "value", "declared", "is_masked"),
    [
        ("DB_PASSWORD", "Tr0ub4dor", False, True),
        ("DB_PASSWORD", "4711", False, True),
        ("DB_PASSWORD", "data", False, True),
        ("LAB_LOGIN", "Tr0ub4dor", True, True),
        ("LAB_LOGIN", "/Tr0ub/4dor", True, True),
        ("LAB_LOGIN", "Tr0ub4dor", False, False),
        ("DB_PASSWORD_FILE", "login.txt", False, False),
        ("PWD", "/nowhere/at/all", False, False),
        ("OLDPWD", "/nowhere/at/all", False, False),
        ("GOOGLE_APPLICATION_CREDENTIALS", sys.executable, False, False),
        ("ASK_PASSWORD", "1", False, False),
        ("LAB_DATA", "data", True, False),
        ("LAB_DATA", "data/not-made-yet", True, False),
        ("LAB_PORT", "4064", True, False),
        ("LAB_GPUS", "0,1", True, False),
        ("LAB_FAST", "True", True, False),
    ],
)
def test_which_environment_variables_hold_secrets(tmp_path, monkeypatch, name, value, declared, is_masked):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(name, value)
    learn_secrets({}, [name] if declared else [])
    assert mask_text(f"tool {value}") == ("tool ***" if is_masked else f"tool {value}")


@pytest.mark.parametrize(
    ("secret", "uri", "expected"),
    [
        ("https://host/private", "https://host/private/a.tif", "https://***/a.tif"),
        ("https", "https://host/a.tif", "https://host/a.tif"),
        ("8443", "https://host:8443/a.tif", "https://host/a.tif"),
        ("20abcdefg", "https://host/a%20abcdefg", "https://host/a%25***"),
    ],
)
def test_a_masked_uri_is_still_one(secret, uri, expected):
    learn_secrets({"password": secret})
    assert mask_uri(uri) == expected


@needs_shared
def test_a_step_stays_valid_and_checkable_whatever_the_secrets_are(tmp_path, caplog):
    raw = write_image(tmp_path / "raw.zarr", levels=1)
    add_label(result := copy_of(raw, tmp_path / "result.zarr"))
    (model := tmp_path / "Hunter2Hunter2.pt").write_bytes(b"weights")
    learn_secrets({"secrets": ["Hunter2Hunter2", "https://host/private", "nuclei", "uri", "file", "sha256"]})
    zarrtrail.record(
        result,
        "tool",
        "1",
        inputs=[raw, model, "https://host/private/a.tif"],
        parameters={"Hunter2Hunter2": 1},
        extra={"snakemake:wildcards": {"login": "Hunter2Hunter2"}},
    )
    schema = json.loads((SHARED / "provenance/schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    for store in (result, zarrtrail.export(result, tmp_path / "out.zarr")):
        validator.validate(attributes(store))
        for private in ("Hunter2", "host/private"):
            assert private not in json.dumps(steps(store)) + caplog.text
        (verdict,) = zarrtrail.verify(store, recorded=True).stores
        assert (verdict.problems, verdict.notes) == ((), ())


@pytest.mark.parametrize("line", ["up --password 'a b c'", ["up", "--password", "a b c"]])
def test_what_a_command_calls_a_password_is_masked_in_the_parameters(tmp_path, line):
    store = write_image(tmp_path / "a.zarr", levels=1)
    zarrtrail.record(store, "tool", "1", parameters={"login": "a b c"}, extra={"zarrtrail:command": line})
    assert steps(store)[0]["parameters"] == {"login": "***"}


def test_run_masks_a_secret_of_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Tr0ub4dor")
    raw, result = write_image(tmp_path / "raw.zarr", levels=1), tmp_path / "result.zarr"
    zarrtrail.run(["sh", "-c", f"cp -r {raw} {result}", "-pTr0ub4dor"], raw, result)
    assert steps(result)[0]["zarrtrail:command"][-1] == "-p***"


def test_what_another_tool_recorded_is_masked_when_it_is_shown(tmp_path, monkeypatch, command):
    store = write_image(tmp_path / "a.zarr", levels=1)
    step = {
        "software": {"name": "tool", "version": "1"},
        "parameters": {"login": "/Tr0ub/4dor"},
        "inputs": [{"uri": "https://host/Tr0ub/4dor", "name": "/Tr0ub/4dor"}, {"id": "/Tr0ub/4dor"}],
    }
    edit_json(store / ".zattrs", lambda value: value.update({"provenance:steps": [step]}))
    monkeypatch.setenv("DB_PASSWORD", "/Tr0ub/4dor")
    out = zarrtrail.export(store, tmp_path / "out.zarr")
    shown = [command("log", store).stdout, zarrtrail.log(store, methods=True)]
    shown += [(out / name).read_text() for name in (".zattrs", "ro-crate-metadata.json")]
    assert "login = ***" in shown[0]
    assert not [text for text in shown if "4dor" in text]


@pytest.mark.parametrize(
    ("command", "masked"),
    [
        ("omero login -u me -w hunter2hunter2 -s host", "omero login -u me -w *** -s host"),
        ("sshpass -p hunter2hunter2 scp a b", "sshpass -p *** scp a b"),
        ("curl -u me:hunter2hunter2; cp a b", "curl -u me:***; cp a b"),
    ],
)
def test_the_password_options_of_common_programs(command, masked):
    assert mask_text(command) == masked


def test_a_mapping_of_tokens_holds_secrets_and_a_models_special_tokens_do_not():
    assert secrets_in({"tokens": {"hub": "hunter2hunter2"}, "special_tokens": ["cell"]}) == {"hunter2hunter2"}
