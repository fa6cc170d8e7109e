"""The identities and tallies that the steps in a store's histories recorded for its images and labels."""

from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.documents import Json, validate
from zarrtrail.files.own_entry import read_own_entry
from zarrtrail.models.provenance import IdentityList
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.parts import is_table
from zarrtrail.provenance import history, references
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.provenance.tallies import Tally


class Statement(NamedTuple):
    """What one step says of the node that holds it, and of the nodes below."""

    time: datetime
    holder: str
    step: RecordedStep
    identities: dict[str, str]  # by path from the holder
    chunks: dict[str, str]  # the tallies, likewise
    is_complete: bool  # no other image or label lay below the holder
    digest: str | None  # set where the list behind it is lost

    def of(self, node: str) -> str | None:
        return self.identities.get(references.relative(node, self.holder))

    def tells_of(self, node: str) -> bool:
        return (
            self.is_complete or bool(self.of(node)) or references.relative(node, self.holder) in self.chunks
        )


def _list_apart(store: Hierarchy, written: Json) -> IdentityList | None:
    """The list in the store's own file, if it is the one behind the digest in a step's first output."""
    stored = read_own_entry(store.tree).listed if history.IMAGES in written else None
    if stored is None:
        return None
    listed = validate(IdentityList, stored, store.root / names.IDENTITIES)
    return listed if references.digest(listed.identities) == written.get("checksum") else None


def listed_identities(store: Hierarchy, written: Json) -> dict[str, str] | None:
    """The identities that a step's first output lists, there or in the store's own file."""
    listed = written.get(history.IDENTITIES)
    if isinstance(listed, dict):
        return listed
    apart = _list_apart(store, written)
    return apart.identities if apart else None


def listed_tallies(store: Hierarchy, written: Json) -> dict[str, str]:
    """The tallies that a step's first output lists, there or in the store's own file."""
    listed = written.get(history.CHUNKS)
    if isinstance(listed, dict):
        return listed
    apart = _list_apart(store, written)
    return apart.chunks if apart else {}


def _time(step: Json) -> datetime:
    """When a step saw the store. For a job that is its end, since overlapping jobs write in any order."""
    is_job = "snakemake:rule" in step
    return history.time_of(step, ("ended",) * is_job + (history.RECORDED, "ended", "started"))


def _latest_first(steps: list[Json]) -> list[Json]:
    """Steps by their time, the latest first. Another tool's is later than all that stand before it."""
    if len(steps) < 2:
        return steps
    timed = []
    latest = history.time_of({})
    for step in steps:
        time = _time(step)
        latest = max(latest, time)
        timed.append((time if history.RECORDED in step else latest, step))
    return [step for _, step in sorted(timed, key=itemgetter(0))][::-1]


def _is_short_entry(step: Json) -> bool:
    """Whether this is the root's entry of a job on some parts, which claims no identity."""
    written = history.written_node(step)
    return history.SCOPE in step and "." in (written.get("path"), written.get(history.NODE))


class Statements:
    """The last statement on each node of a store."""

    def __init__(self, store: Hierarchy, nodes: list[str]) -> None:
        self.by_holder: dict[str, Statement] = {}
        self._silent: dict[str, Json] = {}  # a later step on the same node, which recorded no identity
        self._last: dict[str, Statement | None] = {}
        self._rewritings = [step for step in node_steps(store, ".") if history.is_check(step)]
        for holder in with_ancestors(nodes):
            for step in _latest_first(node_steps(store, holder)):
                if history.is_check(step) or _is_short_entry(step):
                    continue
                statement = self._statement(store, holder, step)
                if statement:
                    self.by_holder[holder] = statement
                    break
                self._silent.setdefault(holder, step)

    @staticmethod
    def _statement(store: Hierarchy, holder: str, step: Json) -> Statement | None:
        written = history.written_node(step)
        if "path" not in written:  # it was inherited, and speaks of another store
            return None
        listed = listed_identities(store, written)
        code = str(written.get("id"))
        own = {".": code} if code.startswith("ISCC:") else {}
        digest = written.get("checksum") if listed is None and history.IMAGES in written else None
        tallies = listed_tallies(store, written)
        if listed is None and not own and not digest and not (is_table(holder) and tallies):
            return None
        identities = (listed or {}) | own
        return Statement(
            _time(step), holder, RecordedStep(step), identities, tallies, listed is not None, digest
        )

    def last(self, node: str) -> Statement | None:
        """The latest statement that gives this node's identity, or says that there was no such node."""
        if node not in self._last:
            statements = (self.by_holder.get(holder) for holder in (node, *names.folders_above(node)))
            telling = (statement for statement in statements if statement and statement.tells_of(node))
            self._last[node] = max(telling, key=lambda statement: statement.time, default=None)
        return self._last[node]

    def tally(self, node: str) -> Tally | None:
        """A node's tally as its last step left it, or as a later restore did."""
        statement = self.last(node)
        if not statement or references.relative(node, statement.holder) not in statement.chunks:
            return None
        for step in reversed(self._rewritings):
            rewritten = history.written_node(step).get(history.CHUNKS)
            if isinstance(rewritten, dict) and node in rewritten and _time(step) > statement.time:
                return Tally.read(rewritten[node])
        return Tally.read(statement.chunks[references.relative(node, statement.holder)])

    def silent_above(self, statement: Statement, node: str) -> RecordedStep | None:
        """As `silent_since`, for a node and the groups that it lies in."""
        steps = (self.silent_since(statement, group) for group in with_ancestors([node]))
        return next(filter(None, steps), None)

    def silent_since(self, statement: Statement, holder: str) -> RecordedStep | None:
        """A step on `holder` that came after a statement, and recorded no identity."""
        step = self._silent.get(holder)
        return (
            RecordedStep(step)
            if step and (holder == statement.holder or _time(step) > statement.time)
            else None
        )
