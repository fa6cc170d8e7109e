"""What `include: zarrtrail.RULES` does to a workflow. Heavy imports wait until a job runs."""

import logging
import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zarrtrail._paths import ASSETS
from zarrtrail.models.errors import InputError, ZarrtrailError, describe
from zarrtrail.provenance.secrets import learn_secrets
from zarrtrail.snakemake import internals
from zarrtrail.snakemake.facts import Code
from zarrtrail.snakemake.hooks import Hooks
from zarrtrail.snakemake.internals import Job, Rule
from zarrtrail.snakemake.patterns import Expressions, RulePatterns, home_of
from zarrtrail.snakemake.settings import Settings
from zarrtrail.store import progress
from zarrtrail.store.files import real

if TYPE_CHECKING:
    from zarrtrail.snakemake.conductor import Conductor
    from zarrtrail.snakemake.workspace import Workspace

logger = logging.getLogger(__name__)

_RULES = ASSETS / "rules"


def _is_users(rule: Rule) -> bool:
    return internals.has_action(rule) and Path(str(rule.snakefile)).parent != _RULES


class Attachment:
    """zarrtrail in one Snakemake process: the main one, or that of a job."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        internals.check_version(workflow)
        internals.forward_warnings(workflow)
        self._workflow = workflow
        self._config = config
        self._workdir = real(Path.cwd())
        self._tracked = {rule.name for rule in workflow.rules}
        try:
            results = internals.results_pathvar(workflow)
            self.settings = Settings.read(config.get("zarrtrail"), self._tracked, results)
        except InputError as error:
            internals.stop(str(error))
        self._home = home_of(self.settings.results, self._expressions())
        self._snakefiles: dict[str, Code] = {}
        self._last: Rule | None = None
        self._hooks = Hooks(workflow, self)

    def _expressions(self) -> Expressions:
        return {
            rule.name: internals.output_patterns(rule) for rule in filter(_is_users, self._workflow.rules)
        }

    def output(self, name: str) -> str:
        """A path in zarrtrail's own folder, spelled for a rule."""
        return os.path.normpath(os.path.join(self._home, name)).replace("{", "{{").replace("}", "}}")

    @cached_property
    def _patterns(self) -> RulePatterns:
        rules = {
            rule.name: internals.rule_paths(rule) for rule in self._workflow.rules if rule is not self._last
        }
        return RulePatterns(rules, self._expressions(), self._workdir, self.settings.results)

    @cached_property
    def _workspace(self) -> "Workspace":
        from zarrtrail.snakemake.workspace import Workspace
        from zarrtrail.steps.ledger import Ledger

        ledger = Ledger(self._workdir, ".snakemake/zarrtrail")
        return Workspace(
            self.settings, ledger, self._home, self._patterns, internals.local_copies(self._workflow)[0]
        )

    @cached_property
    def _conductor(self) -> "Conductor":
        from zarrtrail.snakemake.conductor import Conductor

        keeps_copies = internals.local_copies(self._workflow)[1]
        return Conductor(self._workspace, self._hooks, self._tracked, keeps_local_copies=keeps_copies)

    def parsed(self) -> Rule | None:
        learn_secrets(self._config, internals.declared_envvars(self._workflow))
        rules = list(filter(_is_users, self._workflow.rules))
        for rule in rules:
            self._hooks.around_jobs(rule, self._run_job)
        # Now, because a Snakefile may be edited while its jobs run.
        for location in set(map(internals.snakefile_of, rules)):
            self._snakefiles[location] = internals.read_snakefile(self._workflow, location)
        late = [rule.name for rule in rules if rule.name not in self._tracked]
        if late and internals.is_main_process(self._workflow):
            logger.warning(
                "rules after `include: zarrtrail.RULES` are not tracked: %s. "
                "Move the include to the end of the Snakefile.",
                ", ".join(late),
            )
        # In a workflow that is used as a module, our rule may have another name, or be left out.
        for rule in self._workflow.rules:
            self._last = rule if Path(str(rule.snakefile)) == _RULES / "zarrtrail.smk" else self._last
        for place in self.settings.stable_places(self._workdir):
            name = self._patterns.rule_with_output_in(place)
            if name:
                internals.stop(self.settings.not_stable(place, f"an output of rule {name}"))
        return self._last

    def planning(self) -> None:
        if (self._workdir / self._home / "zarrtrail").exists():  # else no earlier run has left anything
            self._conductor.before_planning()

    def scheduled(self, jobs: list[Job], waiting: list[Job], undecided: bool) -> None:
        will_report = any(job.rule is self._last for job in jobs)
        users = [job for job in jobs if _is_users(job.rule)]
        try:
            self._conductor.announce(users, waiting, undecided=undecided, will_report=will_report)
        except ZarrtrailError as error:
            internals.stop(str(error))

    def starting(self, jobs: list[Job]) -> None:
        if any(job.rule is self._last for job in jobs):
            self._conductor.brief_last_job()

    def ended(self, success: bool) -> None:
        self._conductor.end(success)

    def _run_job(self, job: Job, arguments: dict[str, Any], action: Callable[[], None]) -> None:
        from zarrtrail.snakemake.job import Call, run_tracked

        name, snakefile = job.rule.name, self._snakefiles[internals.snakefile_of(job.rule)]
        call = Call(
            facts=internals.facts(job),
            action=action,
            execution=partial(internals.execution, job, arguments, snakefile)
            if name in self._tracked
            else None,
            threads=arguments["threads"],
            memory=internals.memory_of(arguments["resources"]),
            shadow_depth=internals.shadow_depth(job),
            will_repeat=internals.will_repeat(job, arguments),
        )
        with progress.as_lines(lambda line: internals.inform(f"rule {name}: {line}")):
            run_tracked(call, self._workspace, stop=lambda error: internals.stop(describe(error)))

    def finish(self, output: Any, log: str, threads: int, resources: Any) -> None:
        """The action of the last rule."""
        from zarrtrail.snakemake.conductor import close

        files = {name: Path(path) for name, path in output.items()}
        with progress.as_lines(internals.inform):
            close(self._workspace, files, Path(log), threads, internals.memory_of(resources))
