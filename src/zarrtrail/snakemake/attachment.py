"""What `include: zarrtrail.RULES` does to a workflow. Heavy imports wait until a job runs."""

import logging
import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zarrtrail._paths import ASSETS
from zarrtrail.models.errors import InputError, RefusedError, describe
from zarrtrail.snakemake import internals
from zarrtrail.snakemake.facts import Execution
from zarrtrail.snakemake.ledger import Ledger
from zarrtrail.snakemake.settings import Settings
from zarrtrail.store import progress

if TYPE_CHECKING:
    from zarrtrail.snakemake.project import Project

logger = logging.getLogger(__name__)

_RULES = ASSETS / "rules"


def _is_users(rule: Any) -> bool:
    return internals.has_action(rule) and Path(str(rule.snakefile)).parent != _RULES


class Attachment:
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        internals.check_version(workflow)
        internals.forward_warnings()
        self._workflow, self._hooks = workflow, internals.Hooks(workflow)
        self._tracked = {rule.name for rule in workflow.rules}
        try:
            self.settings = Settings.read(config.get("zarrtrail"), self._tracked)
        except InputError as error:
            internals.stop(str(error))
        self._ledger = Ledger(Path.cwd())
        self._hooks.after_parsing(self._wire, self._announce)

    def output(self, name: str) -> str:
        """A path in the results folder, spelled for a rule."""
        return (
            os.path.normpath(os.path.join(self.settings.results, name)).replace("{", "{{").replace("}", "}}")
        )

    def _wire(self) -> None:
        rules = list(filter(_is_users, self._workflow.rules))
        for rule in rules:
            self._hooks.around_jobs(rule, self._run_job)
        late = [rule.name for rule in rules if rule.name not in self._tracked]
        if late and internals.is_main_process(self._workflow):
            logger.warning(
                "rules after `include: zarrtrail.RULES` are not tracked: %s. "
                "Move the include to the end of the Snakefile.",
                ", ".join(late),
            )
        # In a workflow that is used as a module, our rule may have another name, or be left out.
        ours = [
            rule for rule in self._workflow.rules if Path(str(rule.snakefile)) == _RULES / "zarrtrail.smk"
        ]
        if ours:
            internals.run_without_spawning(ours[-1])
            internals.run_after_default_target(self._workflow, ours[-1])

    def _announce(self, jobs: list[Any], waiting: list[Any], undecided: bool) -> None:
        try:
            known = {job: internals.facts(job, evaluate_params=False) for job in jobs}
            readers = [known[job] for job in waiting if _is_users(job.rule)]
            self._ledger.announce(list(known.values()), readers, self.settings, undecided=undecided)
        except InputError as error:
            internals.stop(str(error))
        except OSError as error:
            logger.warning(
                "cannot note which jobs read which stores, so some may be refilled: %s", describe(error)
            )

    @cached_property
    def _project(self) -> "Project":
        from zarrtrail.snakemake.project import Project

        return Project(self.settings, self._ledger, partial(internals.produces, self._workflow))

    def _run_job(self, job: Any, arguments: dict[str, Any], action: Callable[[], None]) -> None:
        from zarrtrail.snakemake.job import TrackedJob

        def execution() -> Execution:
            return internals.execution(job, arguments)

        tracked = TrackedJob(
            self._project, internals.facts(job), arguments["threads"], job.rule.name in self._tracked
        )
        with progress.as_lines(lambda line: internals.inform(f"rule {job.rule.name}: {line}")), tracked:
            try:
                tracked.prepare(execution)
            except (InputError, RefusedError) as error:
                internals.stop(str(error))
            tracked.run(action)

    def finish(self, output: Any, log: str, threads: int) -> None:
        """The action of the last rule."""
        from zarrtrail.snakemake.settlement import settle_and_report

        with progress.as_lines(internals.inform):
            settle_and_report(
                self._project, Path(output.page), Path(output.summary), Path(output.batch), Path(log), threads
            )
