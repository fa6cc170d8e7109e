"""What went wrong in zarrtrail's part of a job. It is reported, and never costs the job's results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zarrtrail.models.errors import describe
from zarrtrail.models.outcome import Problem
from zarrtrail.provenance.secrets import mask_text

logger = logging.getLogger(__name__)


class Problems(list[Problem]):
    """The problems of one job or run. In their messages, `where` follows the words "zarrtrail failed"."""

    def __init__(self, where: str = "") -> None:
        super().__init__()
        self._where = where

    def add(self, subject: Path | str, message: str) -> None:
        self.append(Problem(path=str(subject), message=mask_text(message)))

    @contextmanager
    def guarded(self, subject: Path | str) -> Iterator[None]:
        """Turn any failure of the code inside into a problem."""
        try:
            yield
        except Exception as error:
            logger.debug("bookkeeping for %s failed", subject, exc_info=True)
            self.add(subject, f"zarrtrail failed{self._where}: {describe(error)}")
