"""Stores in a bucket, which moto stands in for."""

import boto3
import pytest
from moto.server import ThreadedMotoServer

import zarrtrail
from stores import add_label, cli, contents, copy_of, is_shallow, pixels, write_image, write_plate

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("s3")]


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Bucket:
    def __init__(self, endpoint, name):
        self.name, self.url = name, f"s3://{name}"
        self.client = boto3.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def upload(self, folder, prefix):
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())
        return f"{self.url}/{prefix}"


@pytest.fixture
def bucket(endpoint, monkeypatch, tmp_path):
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy-secret-key"}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    made = Bucket(endpoint, tmp_path.name.replace("_", "-").lower())
    yield made
    made.client.close()


def test_a_prefix_of_stores(bucket, tmp_path):
    results = tmp_path / "results"
    plate = write_plate(results / "my plate.zarr", zarr_format=3, fields=1)
    (plate / "notes #1 é.txt").write_text("no metadata names this")
    zarrtrail.record(plate, "convert", "1")
    zarrtrail.export(plate, results / "plate.ozx")
    url = bucket.upload(results, "results")
    bucket.put("results/my plate.zarr/A/", b"")  # as a console marks a folder
    verdicts = zarrtrail.verify(url, deep=True).stores
    assert [(found.path, found.checked, found.ok) for found in verdicts] == [
        (f"{url}/{name}", True, True) for name in ("my plate.zarr", "plate.ozx")
    ]
    assert contents(zarrtrail.restore(f"{url}/my plate.zarr", tmp_path / "copy.zarr")) == contents(plate)
    bucket.client.delete_object(Bucket=bucket.name, Key="results/my plate.zarr/A/1/0/1/c/0/0/0")
    assert "lost chunk" in cli("verify", f"{url}/my plate.zarr", status=1).stderr


def test_a_listing_of_several_pages(bucket, tmp_path):
    image = write_image(tmp_path / "a.zarr", pixels((33, 32)) + 1, chunks=(1, 1), levels=1, compressors=None)
    assert zarrtrail.identity(bucket.upload(image, "a.zarr")) == zarrtrail.identity(image)


def test_a_stable_bucket_as_the_source(bucket, tmp_path):
    image, result = write_image(tmp_path / "raw.zarr"), tmp_path / "result.zarr"
    with zarrtrail.step(
        "add", inputs=bucket.upload(image, "a.zarr"), outputs=result, mode="shallow", stable=bucket.url
    ):
        add_label(copy_of(image, result))
    assert is_shallow(result)
    cli("restore", result, "-o", tmp_path / "full.zarr", "--source", bucket.url)
    bucket.put("a.zarr/0/0.0.0", (image / "0/1.1.1").read_bytes())
    assert "has changed" in cli("restore", result, "--source", bucket.url, status=1).stderr


def test_a_missing_bucket_is_an_error(bucket):
    with pytest.raises(zarrtrail.ZarrtrailError):
        zarrtrail.log(f"{bucket.url}-other/a.zarr")
