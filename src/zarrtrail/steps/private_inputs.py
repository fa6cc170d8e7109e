"""Private, full copies of shallow and linked inputs, for the time that a command runs."""

import hashlib
import logging
import os
import re
import secrets
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zarrtrail.files import lock, names
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.paths import real, real_up_to_last_name
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import RefusedError
from zarrtrail.ngff.finder import enclosing_store, find_stores, is_linked, is_node, is_pool, is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.view.copies import copy_whole_store

logger = logging.getLogger(__name__)

_PLAIN_PATH = re.compile(r"[\w./@%+-]+")


def _lacks_arrays(part: Path, store: Path) -> bool:
    """Whether a path in a shallow store is, holds or lies in something that was dropped or hidden."""
    hierarchy = open_hierarchy(store)
    path = real(part)
    folders = [store / folder for folder in hierarchy.folders]
    is_hidden = path.name in names.METADATA and any(
        path.parent == store / group for group in hierarchy.hidden
    )
    is_dropped = any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in folders)
    return is_hidden or is_dropped or not hierarchy.sidecar


def _stores_at_rest(given: Path) -> list[Path]:
    """The shallow and linked stores at or below a path; or the path itself, if it lies in a linked store."""
    around = enclosing_store(real(given))
    is_a_part = around is not None and around != real(given)
    if around and is_a_part and is_shallow(around) and _lacks_arrays(given, around):
        raise RefusedError(
            f"the input {given} is a part of the shallow store {around}. Name the root of that store, or "
            f"run: zarrtrail restore {shlex.quote(str(around))}"
        )
    if not given.is_dir():
        return []
    if around and is_a_part and is_linked(around):
        return [given]
    return [store for store in find_stores(given) if is_shallow(store) or is_linked(store)]


def _is_own_link(path: Path) -> bool:
    """Whether a path is a link in the working folder, as an engine stages one. Others are users' data."""
    return path.is_symlink() and real(path.parent).is_relative_to(Path.cwd())


def _private_folder(*key: Path) -> Path:
    """The folder for a private copy. Its name is the same in a rerun, which then finds what a crash left."""
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, key))).hexdigest()[:16]
    return Path.cwd() / f".zarrtrail-input-{digest}"


@contextmanager
def _locked(private: Path, given: Path) -> Iterator[None]:
    if private.is_relative_to(real(given)) or enclosing_store(private.parent):
        raise RefusedError(
            f"{given} must be restored in the working folder, which lies in an input or a store; run the "
            "command from outside it"
        )
    with lock.exclusive(private.with_suffix(".lock")):
        yield


def _copy_restored(source: Path, target: Path, identifier: Identifier) -> None:
    """Copy a store, or a folder of them, and restore it. No file is linked, as a step may write to it."""
    if is_node(source):
        copy_whole_store(ShallowStore(open_hierarchy(source), identifier), target)
    elif source.is_file():
        shutil.copy(source, target)
    elif source.is_dir() and not is_pool(source):
        target.mkdir(parents=True)
        for entry in source.iterdir():
            if entry.is_symlink() and not (entry.is_file() or is_node(entry)):
                (target / entry.name).symlink_to(real(entry))
            elif ".zarrtrail-" not in entry.name:
                _copy_restored(entry, target / entry.name, identifier)


def _keep_if_changed(copy: Path, fingerprint: str, beside: Path) -> bool:
    """Move a private copy aside if the command has written to it. Returns whether it has."""
    if not copy.exists() or Tree(copy).fingerprint() == fingerprint:
        return False
    kept = beside.with_name(f"{beside.name}.zarrtrail-changed-{secrets.token_hex(4)}")
    os.rename(copy, kept)
    logger.warning(
        "the private copy of the input %s had changed, and is now %s. The input is as it was", beside, kept
    )
    return True


class PrivateInput:
    """A store, or a folder of stores, that a command is to see full. What it leads to is only read."""

    def __init__(self, given: Path, cleanup: ExitStack) -> None:
        self._given = given
        self._cleanup = cleanup
        self.copies: list[Path] = []  # they are removed when the command has ended
        self._private = _private_folder(Path(os.path.relpath(given)))
        self._holds_links = False

    def take_links(self) -> None:
        """Wait for another run that has replaced this input's links, and undo what a crashed one left."""
        # The links are listed twice, because another run may put one back in between.
        links = {
            Path(os.path.relpath(real_up_to_last_name(link)))
            for link in (*self._links(), *self._replaced(), *self._links())
        }
        self._holds_links = bool(links) or self._private.exists()
        if self._holds_links:
            held = {claim.path for claim in lock.own_claims()}
            for private in sorted({self._private, *map(_private_folder, links)}):
                if private.with_suffix(".lock") not in held:
                    self._cleanup.enter_context(_locked(private, self._given))
            self._put_back()

    def _replaced(self) -> Iterator[Path]:
        """The links in or around this input that a run has replaced by copies, however it spelled them."""
        given = Path(os.path.relpath(self._given))
        for parking in Path.cwd().glob(".zarrtrail-input-*/links"):
            for parked, folder in Tree(parking).walk():
                links = (Path(parked, name) for name in folder.links)
                yield from (
                    link for link in links if link.is_relative_to(given) or given.is_relative_to(link)
                )

    def _links(self) -> list[Path]:
        """The links that copies must replace; none if that would leave a store shallow or linked."""
        at_rest = _stores_at_rest(self._given)
        if at_rest and _is_own_link(self._given):
            return [self._given]
        return at_rest if all(map(_is_own_link, at_rest)) else []

    def restore(self, arguments: Sequence[str], outputs: Sequence[Path], identifier: Identifier) -> list[str]:
        """Make the private copy, if the input needs one. Returns the arguments that name it."""
        links = self._links() if self._holds_links else []
        if links:
            self._cleanup.callback(self._put_back)
            for link in links:
                self._replace(real_up_to_last_name(link).relative_to(Path.cwd()), identifier)
        elif _stores_at_rest(self._given):
            return self._redirect(arguments, outputs, identifier)
        return list(arguments)

    def _replace(self, link: Path, identifier: Identifier) -> None:
        copy, parked, note = (self._private / part / link for part in ("copies", "links", "fingerprints"))
        _copy_restored(link, copy, identifier)
        for path in (parked, note):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(note, Tree(copy).fingerprint().encode())
        os.rename(link, parked)
        os.rename(copy, link)
        self.copies.append(real(link))

    def _put_back(self) -> None:
        parking = self._private / "links"
        for parked, folder in Tree(parking).walk():
            for link in (Path(parked, name) for name in folder.links):
                if link.is_symlink():  # it has been staged again
                    continue
                if link.exists() and not _keep_if_changed(
                    link, (self._private / "fingerprints" / link).read_text(), link
                ):
                    os.rename(link, self._private / secrets.token_hex(8))
                link.parent.mkdir(parents=True, exist_ok=True)
                os.rename(parking / link, link)
        shutil.rmtree(self._private, ignore_errors=True)

    def _redirect(
        self, arguments: Sequence[str], outputs: Sequence[Path], identifier: Identifier
    ) -> list[str]:
        """Point the command's arguments at a copy, for an input that is no link to replace."""
        source = real(self._given)
        private = _private_folder(source, *map(real, outputs))
        copy = private / real_up_to_last_name(self._given).name
        redirected = [_redirected(word, source, copy) for word in arguments]
        if redirected == list(arguments):
            self._refuse_unless_harmless()
            return redirected
        self._cleanup.enter_context(_locked(private, self._given))
        shutil.rmtree(private, ignore_errors=True)
        self._cleanup.callback(shutil.rmtree, private, ignore_errors=True)
        _copy_restored(source, copy, identifier)
        self._cleanup.callback(_keep_if_changed, copy, Tree(copy).fingerprint(), Path(copy.name))
        self.copies.append(real(copy))
        return redirected

    def _refuse_unless_harmless(self) -> None:
        """Refuse to hand over an input as it is, if it is shallow or if root could write to its links."""
        for store in _stores_at_rest(self._given):
            if is_shallow(store) or os.geteuid() == 0:
                form = "shallow" if is_shallow(store) else "linked"
                quoted = shlex.quote(str(store))
                raise RefusedError(
                    f"the input {quoted} is {form}. Pass {self._given} to the command as an argument, stage "
                    f"it as a symbolic link in the working folder, or run: zarrtrail restore {quoted}"
                )


def _redirected(word: str, source: Path, copy: Path) -> str:
    """An argument with the copy in place of the source: `PATH`, `--option=PATH`, or a script with those."""
    moved = _moved(word, source, copy)
    if moved == word and _PLAIN_PATH.fullmatch(str(copy)):  # so that it needs no quotes in a script
        return _PLAIN_PATH.sub(lambda found: _moved(found[0], source, copy), word)
    return moved


def _moved(word: str, source: Path, copy: Path) -> str:
    option, equals, value = word.partition("=")
    for prefix, path in (("", word), (option + equals, value)):
        if path and real(path).is_relative_to(source):
            slash = "/" if path.endswith("/") else ""
            return f"{prefix}{copy / real(path).relative_to(source)}{slash}"
    return word
