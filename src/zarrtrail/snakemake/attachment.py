"""What `include: zarrtrail.RULES` does to a workflow. Heavy imports wait until a job runs."""

import logging
import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zarrtrail._paths import ASSETS
from zarrtrail.files import progress
from zarrtrail.files.collector import collecting_as_usual, collecting_seldom
from zarrtrail.files.paths import real
from zarrtrail.models.errors import InputError, ZarrtrailError, describe
from zarrtrail.provenance.secrets import learn_secrets
from zarrtrail.provenance.software.code import Code
from zarrtrail.snakemake.patterns import Expressions, RulePatterns, home_of
from zarrtrail.snakemake.private.execution import execution_of, read_snakefile, snakefile_of
from zarrtrail.snakemake.private.hooks import Hooks
from zarrtrail.snakemake.private.jobs import facts_of, memory_of, shadow_depth, will_repeat
from zarrtrail.snakemake.private.messages import forward_warnings, inform
from zarrtrail.snakemake.private.rules import (
    declared_envvars,
    is_main_process,
    local_copies,
    output_patterns,
    results_pathvar,
    rule_paths,
    unshared_files,
    workflow_facts,
)
from zarrtrail.snakemake.private.versions import Rule, SnakemakeJob, Workflow, check_version, has_action, stop
from zarrtrail.snakemake.settings import Settings

if TYPE_CHECKING:
    from zarrtrail.snakemake.conductor import Conductor
    from zarrtrail.snakemake.workspace import Workspace

logger = logging.getLogger(__name__)

_RULES = ASSETS / "rules"


def _is_users(rule: Rule) -> bool:
    return has_action(rule) and Path(str(rule.snakefile)).parent != _RULES


def _output_expressions(workflow: Workflow) -> Expressions:
    return {rule.name: output_patterns(rule) for rule in filter(_is_users, workflow.rules)}


def attach(workflow: Workflow, config: dict[str, Any]) -> "Attachment":
    """Check Snakemake and the settings, and have the workflow call zarrtrail from now on."""
    check_version(workflow)
    forward_warnings(workflow)
    tracked = {rule.name for rule in workflow.rules}
    try:
        settings = Settings.read(config.get("zarrtrail"), tracked, results_pathvar(workflow))
    except InputError as error:
        stop(str(error))
    home = home_of(settings.results, _output_expressions(workflow))
    attachment = Attachment(workflow, config, settings, tracked, real("."), home)
    attachment.hooks.install()
    return attachment


class Attachment:
    """zarrtrail in one Snakemake process: the main one, or that of a job. It is the `Listener` of `hooks`.

    `tracked` are the names of the rules above the include. `home` is the folder that holds `zarrtrail/`.
    """

    def __init__(
        self,
        workflow: Workflow,
        config: dict[str, Any],
        settings: Settings,
        tracked: set[str],
        workdir: Path,
        home: str,
    ) -> None:
        self.settings = settings
        self.hooks = Hooks(workflow, self)
        self._workflow = workflow
        self._config = config
        self._tracked = tracked
        self._workdir = workdir
        self._home = home
        self._snakefiles: dict[str, Code] = {}
        self._last: Rule | None = None
        self._has_kept_workflow = False

    def output(self, name: str) -> str:
        """A path in zarrtrail's own folder, spelled for a rule."""
        return os.path.normpath(os.path.join(self._home, name)).replace("{", "{{").replace("}", "}}")

    @cached_property
    def _patterns(self) -> RulePatterns:
        rules = {rule.name: rule_paths(rule) for rule in self._workflow.rules if rule is not self._last}
        return RulePatterns(rules, _output_expressions(self._workflow), self._workdir, self.settings.results)

    @cached_property
    def _workspace(self) -> "Workspace":
        from zarrtrail.snakemake.workspace import Workspace
        from zarrtrail.steps.workdir import Workdir

        workdir = Workdir(self._workdir, self._workdir / ".snakemake/zarrtrail")
        copies, _ = local_copies(self._workflow)
        return Workspace(self.settings, workdir, self._home, self._patterns, copies)

    @cached_property
    def _conductor(self) -> "Conductor":
        from zarrtrail.snakemake.conductor import Conductor

        _, keeps_copies = local_copies(self._workflow)
        return Conductor(self._workspace, self.hooks, self._tracked, keeps_local_copies=keeps_copies)

    def parsed(self) -> Rule | None:
        learn_secrets(self._config, declared_envvars(self._workflow))
        rules = list(filter(_is_users, self._workflow.rules))
        for rule in rules:
            self.hooks.around_jobs(rule, self._run_job)
        # A Snakefile may be edited while its jobs run, so it is read now.
        for location in set(map(snakefile_of, rules)):
            self._snakefiles[location] = read_snakefile(self._workflow, location)
        late = [rule.name for rule in rules if rule.name not in self._tracked]
        if late and is_main_process(self._workflow):
            logger.warning(
                "rules after `include: zarrtrail.RULES` are not tracked: %s. "
                "Move the include to the end of the Snakefile.",
                ", ".join(late),
            )
        # In a workflow that is used as a module, our rule may have another name, or be left out.
        for rule in self._workflow.rules:
            if Path(str(rule.snakefile)) == _RULES / "zarrtrail.smk":
                self._last = rule
        for place in self.settings.stable_places(self._workdir):
            name = self._patterns.rule_with_output_in(place)
            if name:
                stop(self.settings.not_stable(place, f"an output of rule {name}"))
        return self._last

    def planning(self) -> None:
        if (self._workdir / self._home / "zarrtrail").exists():  # else no earlier run has left anything
            self._conductor.before_planning()

    def scheduled(self, jobs: list[SnakemakeJob], waiting: list[SnakemakeJob], undecided: bool) -> None:
        will_report = any(job.rule is self._last for job in jobs)
        users = [job for job in jobs if _is_users(job.rule)]
        try:
            self._conductor.announce(users, waiting, undecided=undecided, will_report=will_report)
        except ZarrtrailError as error:
            stop(str(error))
        if not self._has_kept_workflow and not set(users).isdisjoint(waiting):
            self._has_kept_workflow = True
            self._conductor.keep_workflow(workflow_facts(self._workflow))

    def starting(self, jobs: list[SnakemakeJob]) -> None:
        if any(job.rule is self._last for job in jobs):
            self._conductor.brief_closing_job()

    def ended(self, success: bool) -> None:
        self._conductor.end(success)

    def _run_job(self, job: SnakemakeJob, arguments: dict[str, Any], action: Callable[[], None]) -> None:
        from zarrtrail.snakemake.tracking import Call, run_tracked

        name = job.rule.name
        execution = partial(execution_of, job, arguments, self._snakefiles[snakefile_of(job.rule)])
        call = Call(
            facts=facts_of(job),
            action=collecting_as_usual()(action),
            execution=execution if name in self._tracked else None,
            threads=arguments["threads"],
            memory=memory_of(arguments["resources"]),
            shadow_depth=shadow_depth(job),
            # With a container, Snakemake stays in the working directory, and hands the shadow folder on.
            folder=real(arguments.get("shadow_dir") or "."),
            will_repeat=will_repeat(job, arguments),
        )
        with progress.as_lines(lambda line: inform(f"rule {name}: {line}")), collecting_seldom():
            run_tracked(call, self._workspace, stop=lambda error: stop(describe(error)))

    def finish(self, output: Any, log: str, threads: int, resources: Any) -> None:
        """The action of the last rule."""
        from zarrtrail.files.workers import Workers
        from zarrtrail.snakemake.conductor import close

        files = {name: Path(path) for name, path in output.items()}
        with progress.as_lines(inform), collecting_seldom():
            workers = Workers(max(1, threads), memory_of(resources))
            close(self._workspace, files, Path(log), workers, unshared_files(self._workflow))
