import os

import pytest

from stores import copy_of, write_image


@pytest.fixture(autouse=True)
def outside_slurm(monkeypatch):
    """The tests may themselves run in a Slurm job."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def zarr_format(request):
    return request.param


@pytest.fixture
def raw(tmp_path, zarr_format):
    return write_image(tmp_path / "raw.zarr", zarr_format=zarr_format)


@pytest.fixture
def result(tmp_path, raw):
    """A plain copy of `raw`."""
    return copy_of(raw, tmp_path / "results" / "result.zarr")
