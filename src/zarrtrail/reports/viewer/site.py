"""The pages of `serve`: the report at the top, and the viewer below it."""

import threading
from collections.abc import Callable
from importlib.resources import files

from zarrtrail.files.workers import Workers
from zarrtrail.reports.page import Links, render_page
from zarrtrail.reports.subject import Subject
from zarrtrail.reports.viewer.answers import Viewer
from zarrtrail.reports.writing import served_facts
from zarrtrail.view.answers import HTML, PageRequest, Reply
from zarrtrail.view.served import Catalogue

_SCRIPT = "text/javascript; charset=utf-8"
_ASSETS = {
    "viewer.html": HTML,
    "viewer.css": "text/css; charset=utf-8",
    "viewer.js": _SCRIPT,
    "choices.js": _SCRIPT,
    "controls.js": _SCRIPT,
    "pane.js": _SCRIPT,
    "openseadragon/openseadragon.min.js": _SCRIPT,
    "openseadragon/LICENSE.txt": "text/plain; charset=utf-8",
}


def _asset(name: str) -> Reply:
    return Reply(_ASSETS[name], files(__package__).joinpath("assets", name).read_bytes())


class WebSite:
    """Answers all requests that are not for a store's files. `subject` finds the stores as they are now."""

    def __init__(self, catalogue: Catalogue, subject: Callable[[], Subject]) -> None:
        self._catalogue = catalogue
        self._subject = subject
        self._viewer = Viewer(catalogue)
        self._reporting = threading.Lock()

    def answer(self, request: PageRequest) -> Reply | None:
        folder, _, name = request.path.partition("/")
        if not folder:
            return self._report(request)
        if folder != "viewer":
            return None
        if name == "stores":  # each load of the viewer, and each retry, starts with this
            self._look_again()
        return _asset(name) if name in _ASSETS else self._viewer.answer(name, request.query)

    def _look_again(self) -> Subject:
        """Serve the stores that have appeared, and forget what was found in the others."""
        subject = self._subject()
        for path in subject.stores:
            self._catalogue.add(path)
        for store in self._catalogue.stores.values():
            store.forget()
        return subject

    def _report(self, request: PageRequest) -> Reply:
        catalogue = self._catalogue
        with self._reporting:  # one at a time, as a large report takes much memory
            subject = self._look_again()
            names = [catalogue.add(store) for store in subject.stores]
            links = Links(
                names,
                {name: str(store.path) for name, store in catalogue.stores.items()},
                request.base,
                request.tunnel,
                opens_viewer=not names and "stay" not in request.query,
            )
            text = render_page(served_facts(subject, Workers(None), links, catalogue.search, catalogue.roots))
        return Reply(HTML, text.encode(errors="backslashreplace"))
