import pytest

from web import WebSite
from zarrtrail.files import addresses


@pytest.fixture(autouse=True)
def nothing_given(monkeypatch):
    """Each test starts like a new command, and one that fails gives up soon."""
    monkeypatch.setattr(addresses, "_given", {})
    monkeypatch.setattr("zarrtrail.files.sites._RETRIES", {"max_retries": 2})


@pytest.fixture
def site(tmp_path):
    (tmp_path / "www").mkdir()
    with WebSite(tmp_path / "www") as served:
        yield served
