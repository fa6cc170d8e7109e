"""What the writer of histories is told about one store after a step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from zarrtrail.identities.matching import Finding
from zarrtrail.provenance.earlier import Writes
from zarrtrail.provenance.tallies import Tally


@dataclass(frozen=True)
class Target:
    """A store that a step is written into."""

    root: Path
    final_root: Path | None = None  # if the store is moved once the step has ended
    uri: str | None = None  # the root's remote address
    on_root: bool = False  # the root gets a short entry of a step on some parts
    other_jobs: Callable[[], Sequence[str]] = tuple  # the scopes of the other jobs at work on the store
    also_edited: Collection[Path] = ()  # the stores whose data the job has changed in place

    @property
    def places(self) -> set[Path]:
        """Where the store is now, and where it will be."""
        return {self.root, self.final_root or self.root}

    @property
    def address(self) -> str:
        return self.uri or (self.final_root or self.root).as_uri()


@dataclass(frozen=True)
class Observed:
    """The images and labels of one scope after a step, compared with its inputs."""

    top: str = "."
    findings: Sequence[Finding] = ()
    tallies: Mapping[str, Tally] = field(default_factory=dict)  # of its tables too
    attributed: bool = False  # what differs from the inputs is this step's work
    keeps_outcome: bool = False  # the store's outcome is its own, and still true
    writes: Writes | None = None  # if the scope was watched
    makes_store: bool = True  # the findings do not compare the scope with itself
    uncertain: frozenset[str] = frozenset()  # the nodes that may be the step's work, or else copies

    def with_uncertain(self, nodes: Collection[str]) -> "Observed":
        """Leave open what the step did to some nodes. If it did nothing else, it states no effects at all."""
        made = {found.node.path for found in self.findings if not found.is_equal}.difference(nodes)
        return replace(
            self, uncertain=frozenset(nodes), attributed=self.attributed and bool(made or not nodes)
        )

    @property
    def was_there(self) -> bool:
        """Whether the step worked in a scope that existed, and did not put a new one in its place."""
        return not self.makes_store or bool(self.writes and self.writes.is_in_place)

    @property
    def may_have_new_data(self) -> bool:
        """Whether the step wrote pixels or tables here, or it is not known what it wrote."""
        return not (self.writes and self.attributed) or bool(self.writes.written)
