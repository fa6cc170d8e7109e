"""What the main process tells each waiting job about the DAG."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path

from zarrtrail.snakemake.facts import JobFacts, JobFile, RulePaths
from zarrtrail.snakemake.places import Places
from zarrtrail.steps.briefing import Briefing, Demands

# A leaf job is one that no other follows. A store with more of those downstream stays full to the end.
_MOST_LEAF_JOBS = 32
CLOSING_JOB = JobFacts("zarrtrail_report", {}, {}, (), {}, ())


def as_texts(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted(set(map(str, paths))))


def read_while_planning(rule: str) -> str:
    return f"Snakemake may read it while it plans the rule {rule}"


class Dag:
    """All jobs of a run, of which the `waiting` ones have yet to start."""

    def __init__(self, jobs: Sequence[JobFacts], waiting: Sequence[JobFacts], places: Places) -> None:
        self._jobs = jobs
        self._waiting = {job.key: job for job in waiting}
        self._places = places
        self._makers = {output.path: job for job in jobs for output in job.outputs}
        self._reach: dict[str, set[Path]] = {}

    def briefings(self, *, saves_space: bool) -> Iterator[tuple[JobFacts, Briefing]]:
        """Each waiting job with its briefing. What lies upstream matters only if the run `saves_space`."""
        places = self._places
        made_below = _by_folder(places.made)
        edited_below = _by_folder(places.edited)
        naming = Counter((job.rule, place) for job in self._jobs for place in places.named(job))
        reading = Counter((job.rule, file.path) for job in self._jobs for file in job.inputs)
        upstream = self._upstream_places() if saves_space else {}
        for job in self._waiting.values():
            behind = {file: self._behind(job, file) for file in job.inputs}
            certain = [found for file, found in behind.items() if self._only_signals(job, file)]
            own = places.named(job).union(*certain)
            near = own.union(*behind.values())
            counts = {str(place): naming[job.rule, place] for place in own if naming[job.rule, place] > 1}
            in_shared_stores = (
                file.path for file in job.inputs if str(places.place_of(places.resolve(file.path))) in counts
            )
            briefing = Briefing(
                places=as_texts(own),
                upstream_places=as_texts(upstream.get(job.key, ())),
                places_of_makers={file.path: as_texts(found) for file, found in behind.items() if found},
                roots=as_texts(near & places.roots),
                jobs_of_its_rule=counts,
                own_inputs=tuple(path for path in in_shared_stores if reading[job.rule, path] == 1),
                made=as_texts(_near(near, places.made, made_below)),
                edited=as_texts(_near(near, places.edited, edited_below)),
                around_outputs=as_texts(near & places.around_outputs),
                is_complete=not job.lacks_params,
            )
            yield job, briefing
        if CLOSING_JOB.key in upstream:
            yield CLOSING_JOB, Briefing(upstream_places=as_texts(upstream[CLOSING_JOB.key]))

    def _only_signals(self, job: JobFacts, file: JobFile) -> bool:
        """Whether an input is known to be empty, so that what the job waits for must lie elsewhere."""
        maker = self._makers.get(file.path)
        if not maker:
            return False
        if job.lacks_params or file.path in maker.touched:
            return True
        with suppress(OSError):
            return self._places.resolve(file.path).stat().st_size == 0
        return False

    def _behind(self, job: JobFacts, file: JobFile) -> set[Path]:
        """The places of the job that made a plain input, unless this job names one of them itself."""
        maker = self._makers.get(file.path)
        if not maker or file.directory:
            return set()
        theirs = self._reach_of(maker)
        return theirs if theirs.isdisjoint(self._places.named(job)) else set()

    def _reach_of(self, job: JobFacts) -> set[Path]:
        """The places that a job names; or if it names none, those behind its empty inputs."""
        if job.key not in self._reach:
            self._reach[job.key] = self._places.named(job)
            if not self._reach[job.key]:
                signals = (file for file in job.inputs if self._only_signals(job, file))
                self._reach[job.key] = set().union(*(self._behind(job, file) for file in signals))
        return self._reach[job.key]

    def _upstream_places(self) -> dict[str, set[Path]]:
        """For each waiting leaf job, the pipeline's places that are named upstream of it."""
        followers: dict[str, set[str]] = {job.key: set() for job in self._jobs}
        for job in self._jobs:
            for maker in filter(None, (self._makers.get(file.path) for file in job.inputs)):
                if maker is not job:
                    followers[maker.key].add(job.key)
        leaf_jobs: dict[str, frozenset[str]] = {}
        for key in TopologicalSorter(followers).static_order():
            after = _capped(frozenset().union(*(leaf_jobs[other] for other in followers[key])))
            leaf_jobs[key] = after or frozenset([key] if key in self._waiting else [])
        by_place: dict[Path, frozenset[str]] = defaultdict(frozenset)
        for job in self._jobs:
            for place in self._places.named(job):
                by_place[place] = _capped(by_place[place] | leaf_jobs[job.key])
        upstream = defaultdict(set)
        for place, keys in by_place.items():
            for key in keys:
                upstream[key].add(place)
        return upstream

    def demands(self, rules: Mapping[str, RulePaths], handlers: JobFacts) -> dict[Path, Demands]:
        """What is read of each place outside any job, and which files in it must exist for planning."""
        places = self._places
        read_by: dict[Path, str] = {}
        inner = defaultdict(set)
        for job in self._jobs:
            inputs = [places.resolve(file.path) for file in job.inputs]
            if rules[job.rule].is_checkpoint:
                read_by |= dict.fromkeys(places.named(job), job.rule)
            elif rules[job.rule].plans_with_inputs:
                read_by |= dict.fromkeys(filter(None, map(places.place_of, inputs)), job.rule)
            for path in (*inputs, *(places.outputs[file.path] for file in job.outputs)):
                place = places.place_of(path)
                if place and place != path:
                    inner[place].add(path)
        # Nobody can say which stores such a rule will be given, so it may be any.
        for name in sorted(rules.keys() - {job.rule for job in self._jobs}):
            if rules[name].plans_with_inputs and rules[name].has_input_functions:
                read_by.setdefault(Path("/"), name)
        reasons = {place: read_while_planning(rule) for place, rule in read_by.items()}
        reasons |= dict.fromkeys(places.named(handlers), "the handler onsuccess or onerror names it")
        return {
            place: Demands(reason=reasons.get(place), inner=as_texts(inner[place]))
            for place in {*reasons, *inner}
        }


def _capped(keys: frozenset[str]) -> frozenset[str]:
    return frozenset([CLOSING_JOB.key]) if len(keys) > _MOST_LEAF_JOBS or CLOSING_JOB.key in keys else keys


def _by_folder(places: Iterable[Path]) -> dict[Path, list[Path]]:
    below = defaultdict(list)
    for place in places:
        for folder in (place, *place.parents):
            below[folder].append(place)
    return below


def _near(own: Iterable[Path], places: set[Path], below: Mapping[Path, list[Path]]) -> set[Path]:
    """Those of `places` that are, lie in or hold one of a job's own."""
    return {found for place in own for found in (*below.get(place, ()), *place.parents) if found in places}
