"""Showing zarrtrail's messages in Snakemake's output."""

import logging
import sys

from snakemake.logging import logger

from zarrtrail.snakemake.private.versions import Workflow, recognising


def inform(message: str) -> None:
    logger.info(f"zarrtrail: {message}")


class _ToSnakemake(logging.Handler):
    """Passes our warnings to Snakemake's logger, or to stderr where a `run:` block has silenced that."""

    def __init__(self, is_silenced: bool) -> None:
        super().__init__(logging.WARNING)
        self._is_silenced = is_silenced

    def emit(self, record: logging.LogRecord) -> None:
        if self._is_silenced:
            sys.stderr.write(f"zarrtrail: {record.getMessage()}\n")
        else:
            logger.warning(f"zarrtrail: {record.getMessage()}")


@recognising()
def forward_warnings(workflow: Workflow) -> None:
    ours = logging.getLogger("zarrtrail")
    if not any(isinstance(handler, _ToSnakemake) for handler in ours.handlers):
        ours.addHandler(_ToSnakemake(workflow.exec_mode.name == "SUBPROCESS"))
        ours.propagate = False
