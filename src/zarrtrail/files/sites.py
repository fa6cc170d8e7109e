"""Requests to a web server or an S3 bucket. obstore makes them, and repeats those that fail for a while."""

import base64
import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from zarrtrail.files.urls import TypedUrl, Url
from zarrtrail.files.volumes import BLOCK
from zarrtrail.models.errors import RequestError

_RETRIES: Any = {"max_retries": 6, "retry_timeout": timedelta(seconds=60)}
_CLIENT: Any = {
    "allow_http": True,
    "timeout": timedelta(minutes=30),
    "connect_timeout": timedelta(seconds=10),
}
# With none of these, the library would wait for the metadata service of a cloud that we may not be in.
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
_ADVICE = {
    "401": "; it needs credentials",
    "403": "; it needs credentials, or those given have expired",
}


class Stamp(NamedTuple):
    """What a server says of a file. It changes when the file does."""

    size: int
    etag: str | None
    modified: int  # 0 if there is an ETag, as a listing and a request round the time differently

    @classmethod
    def of(cls, found: Any) -> "Stamp":
        etag = found["e_tag"]
        return cls(found["size"], etag, 0 if etag else int(found["last_modified"].timestamp()))


class NoRangesError(RequestError):
    """A server sends only whole files."""


def _cause(error: Exception) -> str:
    """Why a request failed. The library's own text holds the URL with its credentials."""
    text = str(error)
    status = re.search(r"status code: (\d{3})([ \w]*)", text)
    if status:
        return f"the server answered {status[1]}{status[2].rstrip()}{_ADVICE.get(status[1], '')}"
    if "redirect" in text.lower():
        return "the server has sent us elsewhere; for a bucket in another region, set AWS_REGION"
    known = re.search(r"(?i)connection refused|timed out|dns error|certificate[ \w]*|content-length", text)
    return f"the request failed ({known[0]})" if known else "the request failed, or its answer was cut short"


@contextmanager
def _requesting(url: Url) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if "405 Method Not Allowed" in str(error):  # the library takes that for an absent file
            raise RequestError(f"{url} cannot be read: the server refuses HEAD requests (405)") from None
        raise FileNotFoundError(2, "No such file on the server", str(url)) from None
    except Exception as error:  # the library has many kinds, and none may pass for an absent file
        kind = NoRangesError if "range request not supported" in str(error).lower() else RequestError
        raise kind(f"{url} cannot be read: {_cause(error)}") from None


def _s3_credentials() -> dict[str, Any]:
    """The settings for the user's credentials. Without any, requests are unsigned, as for a public bucket."""
    if any(name in os.environ for name in _CREDENTIALS):
        return {}
    has_profile = "AWS_PROFILE" in os.environ or os.path.exists(os.path.expanduser("~/.aws/credentials"))
    if has_profile and importlib.util.find_spec("boto3"):
        from obstore.auth.boto3 import Boto3CredentialProvider

        return {"credential_provider": Boto3CredentialProvider()}
    return {"skip_signature": True}


class Site:
    """One server or bucket, with the credentials that came with a URL. Any thread may call it."""

    def __init__(self, typed: TypedUrl) -> None:
        self.typed = typed
        self.lists_folders = typed.url.site.startswith("s3:")
        self._process = os.getpid()

    @cached_property
    def _client(self) -> Any:
        from obstore.store import HTTPStore, S3Store

        url, login, query = self.typed.url, self.typed.login, self.typed.query
        if self.lists_folders:
            return S3Store(url.parts[1], client_options=_CLIENT, retry_config=_RETRIES, **_s3_credentials())
        basic = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
        options = _CLIENT | {"default_headers": basic}
        return HTTPStore(f"{url.site}/?{query}".rstrip("?"), client_options=options, retry_config=_RETRIES)

    @property
    def _store(self) -> Any:
        if self._process != os.getpid():  # connections do not survive a fork
            self._process = os.getpid()
            vars(self).pop("_client", None)
        return self._client

    def stamp(self, url: Url) -> Stamp:
        with _requesting(url):
            return Stamp.of(self._store.head(url.key))

    def part(self, url: Url, start: int, stop: int) -> tuple[Stamp, bytes]:
        with _requesting(url):
            answer = self._store.get(url.key, options={"range": (start, stop)})
            return Stamp.of(answer.meta), bytes(answer.bytes())

    def whole(self, url: Url) -> tuple[Stamp, Iterator[bytes]]:
        with _requesting(url):
            answer = self._store.get(url.key)
            stamp = Stamp.of(answer.meta)

        def blocks() -> Iterator[bytes]:
            with _requesting(url):
                yield from map(bytes, answer.stream(min_chunk_size=BLOCK))

        return stamp, blocks()

    def entries(self, url: Url) -> tuple[dict[str, Stamp], list[str]]:
        """The files and the folders in one folder of a bucket, by their keys."""
        with _requesting(url):
            found = self._store.list_with_delimiter(url.key or None)
            return {file["path"]: Stamp.of(file) for file in found["objects"]}, found["common_prefixes"]

    def files_below(self, url: Url) -> dict[str, Stamp]:
        with _requesting(url):
            pages = self._store.list(url.key or None, chunk_size=1000)
            return {file["path"]: Stamp.of(file) for page in pages for file in page}
