"""The answers of `serve` to HTTP requests. Only what the full store lacks is a 404, which reads as fill."""

import hashlib
import hmac
import html
import os
import re
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl, quote, unquote

from zarrtrail.files import limits, names
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import InputError, describe
from zarrtrail.view.dropped import FullFile
from zarrtrail.view.served import Catalogue

_PIECE = limits.MIB
HTML = "text/html; charset=utf-8"
_ALWAYS = {
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}
_CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}
_ALLOWED = {"Allow": "GET, HEAD, OPTIONS"}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, HEAD, OPTIONS",
    "Access-Control-Allow-Headers": "*",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "86400",
}


class PageRequest(NamedTuple):
    """A request for something other than a store's files."""

    path: str  # after the token
    query: dict[str, str]
    base: str  # the server's URL with its token, as the client spells it
    tunnel: str  # the command that makes it reachable from another computer


class Reply(NamedTuple):
    kind: str  # a media type
    body: bytes


Pages = Callable[[PageRequest], Reply | None]


class Serving(Protocol):
    """What a handler needs of its server."""

    token: str
    catalogue: Catalogue
    tunnel: str

    def url(self, host: str | None) -> str: ...

    @property
    def pages(self) -> Pages: ...

    @property
    def warn_once(self) -> Callable[[str], object]: ...


def _listing_page(title: str, body: str) -> str:
    head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{html.escape(title)}</title>'
    return f"{head}\n<h1>{html.escape(title)}</h1>\n{body}\n</html>\n"


def wanted_range(header: str, size: int) -> range | None:
    """The bytes that a Range header asks for. None if it is to be ignored, as several ranges are."""
    found = re.fullmatch(r"bytes=([0-9]{0,20})-([0-9]{0,20})", header.strip(), re.IGNORECASE)
    if not found:
        return None
    first, last = found.groups()
    if not first:
        return range(max(0, size - int(last)), size) if last and (size or not int(last)) else None
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


class Handler(BaseHTTPRequestHandler):
    """One client's connection."""

    protocol_version = "HTTP/1.1"
    server_version, sys_version = "zarrtrail", ""
    disable_nagle_algorithm = True
    timeout = 300

    def __init__(self, site: Serving, *arguments: Any) -> None:
        self._site = site
        self._answered = False
        super().__init__(*arguments)

    def log_message(self, *_: Any) -> None:
        """A log of requests would hold the token."""

    def do_GET(self) -> None:
        self._answered = False
        self._cors = {}
        if "Content-Length" in self.headers or "Transfer-Encoding" in self.headers:
            self.close_connection = True  # its body is never read
        token, slash, rest = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not hmac.compare_digest(token.encode(), self._site.token.encode()):
            return self._text(
                HTTPStatus.FORBIDDEN, "Use a URL that zarrtrail serve printed at its last start."
            )
        self._cors = _CORS
        if not slash:  # the pages' links are relative to the token's folder
            return self._send(HTTPStatus.MOVED_PERMANENTLY, {"Location": f"/{token}/"})
        try:
            self._answer(unquote(rest, errors="surrogateescape").removesuffix("/"))
        except Exception as error:  # whatever it is, the client must not take it for a missing chunk
            if not (self._answered and isinstance(error, ConnectionError | TimeoutError)):
                self._site.warn_once(describe(error))
            if self._answered:
                self.close_connection = True  # so the client gets fewer bytes than it was promised
            else:
                self._text(HTTPStatus.INTERNAL_SERVER_ERROR, describe(error))

    do_HEAD = do_OPTIONS = do_PUT = do_POST = do_PATCH = do_DELETE = do_GET

    def _answer(self, path: str) -> None:
        name, _, inner = path.partition("/")
        if self.command == "OPTIONS":
            self._send(HTTPStatus.OK, _PREFLIGHT | _ALLOWED)
        elif self.command not in ("GET", "HEAD"):
            self._send(HTTPStatus.METHOD_NOT_ALLOWED, _ALLOWED)
        elif path and not stays_inside(path):
            self._text(HTTPStatus.BAD_REQUEST, "This path leads out of the stores.")
        elif store := self._site.catalogue.stores.get(name):
            self._file_or_folder(path, store.find(os.path.normpath(inner.lstrip("/"))))
        else:
            self._page(path)

    def _page(self, path: str) -> None:
        site = self._site
        query = parse_qsl(self.path.partition("?")[2], keep_blank_values=True, errors="surrogateescape")
        try:
            reply = site.pages(PageRequest(path, dict(query), site.url(self.headers["Host"]), site.tunnel))
        except InputError as error:
            return self._text(HTTPStatus.BAD_REQUEST, describe(error))
        if not reply:
            return self._text(HTTPStatus.NOT_FOUND, "There is no such store.")
        return self._reply(HTTPStatus.OK, reply)

    def _file_or_folder(self, path: str, found: FullFile | list[str] | None) -> None:
        if found is None:
            self._text(HTTPStatus.NOT_FOUND, "There is no such file.")
        elif isinstance(found, FullFile):
            self._file(found, names.split(path)[1] in names.METADATA)
        else:
            folder = f"/{self._site.token}/{path}/"
            links = (f'<li><a href="{quote(os.fsencode(folder + e))}">{html.escape(e)}</a>\n' for e in found)
            self._text(HTTPStatus.OK, _listing_page(path, f"<ul>\n{''.join(links)}</ul>"), HTML)

    def _file(self, file: FullFile, is_json: bool) -> None:
        tag = f'"{hashlib.blake2b(ascii(file.version).encode(), digest_size=16).hexdigest()}"'
        headers = {"ETag": tag, "Accept-Ranges": "bytes"}

        if "If-Match" in self.headers and self._tags("If-Match").isdisjoint(("*", tag)):
            return self._send(HTTPStatus.PRECONDITION_FAILED, headers)
        if "If-None-Match" in self.headers and not self._tags("If-None-Match").isdisjoint(
            ("*", tag, f"W/{tag}")
        ):
            return self._send(HTTPStatus.NOT_MODIFIED, headers, None)
        takes_ranges = self.command == "GET" and self.headers.get("If-Range", tag).strip() == tag
        status = HTTPStatus.OK
        span = range(file.size)
        part = wanted_range(self.headers.get("Range", ""), file.size) if takes_ranges else None
        if part is not None:
            if not part:
                headers["Content-Range"] = f"bytes */{file.size}"
                return self._send(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, headers)
            headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{file.size}"
            status, span = HTTPStatus.PARTIAL_CONTENT, part
        headers["Content-Type"] = "application/json" if is_json else "application/octet-stream"
        starts = () if self.command == "HEAD" else span[::_PIECE]
        pieces = (file.read(slice(start, min(start + _PIECE, span.stop))) for start in starts)
        first = next(pieces, b"")  # while a failure can still be a 500
        self._send(status, headers, len(span))
        self.wfile.write(first)
        return self.wfile.writelines(pieces)

    def _tags(self, header: str) -> set[str]:
        return {tag.strip() for line in self.headers.get_all(header, ()) for tag in line.split(",")}

    def _text(self, status: HTTPStatus, text: str, kind: str = "text/plain; charset=utf-8") -> None:
        self._reply(status, Reply(kind, text.encode(errors="backslashreplace")))

    def _reply(self, status: HTTPStatus, reply: Reply) -> None:
        self._send(status, {"Content-Type": reply.kind}, len(reply.body))
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def _send(self, status: HTTPStatus, headers: Mapping[str, str], length: int | None = 0) -> None:
        self._answered = True
        self.send_response(status)
        for name, value in {**_ALWAYS, **self._cors, **headers}.items():
            self.send_header(name, value)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
