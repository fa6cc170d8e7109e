"""The address of something on a web server or in an S3 bucket, as a path."""

import os
import re
from pathlib import PosixPath, PurePath
from urllib.parse import quote, unquote, urlsplit

from zarrtrail.models.errors import InputError

# A plain `Path` keeps only one of the two slashes.
_START = re.compile(r"(https?|s3):/+", re.IGNORECASE)


def is_remote(address: str | os.PathLike[str]) -> bool:
    return bool(_START.match(os.fspath(address)))


def _with_both_slashes(text: str) -> str:
    start = _START.match(text)
    return f"{start[1].lower()}://{text[start.end() :]}" if start else text


class Url(PosixPath):
    """A URL that can be joined and split like a path. Its names are decoded.

    It holds no password and no query, so no message, history or page can show them.
    """

    def __str__(self) -> str:
        return _with_both_slashes(super().__str__())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PurePath) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(PosixPath(*self.parts))

    @property
    def site(self) -> str:
        """Its scheme, and its host or bucket."""
        return f"{self.parts[0]}//{self.parts[1]}"

    @property
    def key(self) -> str:
        """Its path on the site."""
        return "/".join(self.parts[2:])

    def as_uri(self) -> str:
        key = self.key if self.site.startswith("s3:") else quote(self.key, errors="surrogateescape")
        return f"{self.site}/{key}".rstrip("/")


class TypedUrl:
    """A URL as a user has typed it, with its credentials set apart."""

    def __init__(self, typed: str | os.PathLike[str]) -> None:
        text = _with_both_slashes(os.fspath(typed))
        try:
            parts = urlsplit(text)
        except ValueError as error:
            raise InputError(f"a URL is not valid: {error}") from None
        login, _, host = parts.netloc.rpartition("@")
        if not host:
            raise InputError(f"a URL that starts with {parts.scheme}:// needs a host or a bucket")
        is_web = parts.scheme != "s3"  # the key of an object may hold any character
        path = unquote(parts.path) if is_web else text.split(parts.netloc, 1)[1]
        self.url = Url(f"{parts.scheme}://{host}{os.path.normpath(f'/{path}'.replace('//', '/'))}")
        self.login = unquote(login)
        self.query = parts.query if is_web else ""
