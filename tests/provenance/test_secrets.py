import pytest

import zarrtrail
from stores import steps, write_image
from zarrtrail.provenance.secrets import mask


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
