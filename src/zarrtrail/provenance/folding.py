"""Long lists of references, folded into one that counts them. The logbook gets the full list."""

import posixpath
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from zarrtrail.files.documents import Json
from zarrtrail.provenance import history
from zarrtrail.provenance.references import digest


class FullLists(dict[str, Mapping[str, str]]):
    """The lists that one step's checksums stand for, until they are put into the logbook."""

    def checksum(self, listed: Mapping[str, str]) -> str:
        checksum = digest(listed)
        self[checksum] = listed
        return checksum


def _is_data_file(reference: Json) -> bool:
    """Whether a reference is that of a file without a role, such as `script`."""
    uri = unquote(reference.get("uri", ""))
    return "checksum" in reference and "://" in uri and uri.endswith(f"/{reference.get('name')}")


def folded(references: Sequence[Json], noun: str, lists: FullLists) -> Json:
    """One reference to the folder of many, with a checksum over theirs."""
    codes = {
        found.get("uri") or found["id"]: found.get("id") or found.get("checksum", "") for found in references
    }
    counted = {"name": f"{len(codes)} {noun}", history.COUNT: len(codes)}
    if not all(uri.startswith("file:///") for uri in codes):
        return {"id": counted["name"], **counted, "checksum": lists.checksum(codes)}
    folder = posixpath.commonpath([posixpath.dirname(uri.removeprefix("file://")) for uri in codes])
    listed = {unquote(uri.removeprefix(f"file://{folder}").lstrip("/")): code for uri, code in codes.items()}
    return {"uri": f"file://{folder}", **counted, "checksum": lists.checksum(listed)}


def at_most(references: Sequence[Json], most: int, noun: str, lists: FullLists) -> list[Json]:
    return list(references) if len(references) <= most else [folded(references, noun, lists)]


def with_files_folded(references: Sequence[Json], most: int, lists: FullLists) -> list[Json]:
    """References with more than `most` data files folded into one."""
    files = list(filter(_is_data_file, references))
    if len(files) <= most:
        return list(references)
    return [*(found for found in references if not _is_data_file(found)), folded(files, "files", lists)]
