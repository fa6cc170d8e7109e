"""A browser, and a report to look at."""

import shutil

import pytest

import zarrtrail
from chromium import Browser
from pages import three_steps
from stores import unavailable


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    program = shutil.which("chromium")
    if not program:
        unavailable("chromium is not installed")
    started = Browser(program, tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def browser(chromium):
    """Any test fails if its page wrote to the console or asked the network for anything."""
    yield chromium
    assert chromium.complaints() == []


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    """Those of `three_steps`, with their reports. Tests must not change them."""
    folder = three_steps(tmp_path_factory.mktemp("pipeline"))
    zarrtrail.report(folder, folder / "report.html", summary=folder / "summary.json")
    return folder


@pytest.fixture
def page(browser, results):
    browser.open(results / "report.html")
    return browser
