"""The identities that the steps in a store's histories recorded for its images and labels."""

from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

from zarrtrail.models.provenance import IDENTITY_FILE, IdentityList
from zarrtrail.provenance import history, references
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.store.documents import Json, parse, validate
from zarrtrail.store.hierarchy import Hierarchy


class Claim(NamedTuple):
    """What one step says of the node that holds it, and of the nodes below."""

    time: datetime
    holder: str
    step: RecordedStep
    identities: dict[str, str]  # by path from the holder
    is_complete: bool  # no other image or label lay below the holder
    digest: str | None  # set where the list behind it is lost

    def of(self, node: str) -> str | None:
        return self.identities.get(references.relative(node, self.holder))


def listed_identities(store: Hierarchy, written: Json) -> dict[str, str] | None:
    """The list in a step's first output, or the one in the store's file if it has that output's digest."""
    if isinstance(listed := written.get(history.IDENTITIES), dict):
        return listed
    if not (history.IMAGES in written and store.has(IDENTITY_FILE)):
        return None
    where = store.root / IDENTITY_FILE
    listed = validate(IdentityList, parse(store.read(IDENTITY_FILE), where), where).identities
    return listed if references.digest(listed) == written.get("checksum") else None


def _time(step: Json) -> datetime:
    """Of overlapping jobs, the one that ended last saw the final state, whichever wrote its step last."""
    is_job = "snakemake:rule" in step
    return history.time_of(step, ("ended",) * is_job + (history.RECORDED, "ended", "started"))


def _latest_first(steps: list[Json]) -> list[Json]:
    """Another tool's step counts as later than all that stand before it."""
    timed, latest = [], history.time_of({})
    for step in steps:
        latest = max(latest, time := _time(step))
        timed.append((time if history.RECORDED in step else latest, step))
    return [step for _, step in sorted(timed, key=itemgetter(0))][::-1]


class Claims:
    """The last claim on each node of a store."""

    def __init__(self, store: Hierarchy, nodes: list[str]) -> None:
        self.by_holder: dict[str, Claim] = {}
        self._silent: dict[str, Json] = {}  # a later step on the same node, which recorded no identity
        for holder in with_ancestors(nodes):
            for step in _latest_first(node_steps(store, holder)):
                if history.is_check(step) or step.get(history.SCOPE, holder) != holder == ".":
                    continue
                if claim := self._claim(store, holder, step):
                    self.by_holder[holder] = claim
                    break
                self._silent.setdefault(holder, step)

    @staticmethod
    def _claim(store: Hierarchy, holder: str, step: Json) -> Claim | None:
        written = history.written_node(step)
        if "path" not in written:  # it was inherited, and speaks of another store
            return None
        listed, code = listed_identities(store, written), str(written.get("id"))
        own = {".": code} if code.startswith("ISCC:") else {}
        digest = written.get("checksum") if listed is None and history.IMAGES in written else None
        if listed is None and not own and not digest:
            return None
        return Claim(
            _time(step), holder, RecordedStep(step), (listed or {}) | own, listed is not None, digest
        )

    def last(self, node: str) -> Claim | None:
        """The latest claim that gives this node's identity, or says that there was no such node."""
        claims = (self.by_holder.get(holder) for holder in reversed(with_ancestors([node])))
        telling = (claim for claim in claims if claim and (claim.is_complete or claim.of(node)))
        return max(telling, key=lambda claim: claim.time, default=None)

    def silent_since(self, claim: Claim, holder: str) -> RecordedStep | None:
        """A step on `holder` that came after a claim, and recorded no identity."""
        step = self._silent.get(holder)
        return RecordedStep(step) if step and (holder == claim.holder or _time(step) > claim.time) else None
