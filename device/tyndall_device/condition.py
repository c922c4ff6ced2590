"""Whether one part of the node works, told to the log once per change."""

import logging
import time
from collections import deque
from collections.abc import Callable

from tyndall_shared.hours import HOUR_S

log = logging.getLogger("tyndall")

# A loose wire must not wear out the SD card through the journal.
LINES_PER_HOUR = 12


class Condition:
    def __init__(self, part: str, timer: Callable[[], float] = time.monotonic) -> None:
        self.part = part
        self.problem: str | None = None
        self._timer = timer
        self._told: set[str] = set()
        self._lines_at: deque[float] = deque(maxlen=LINES_PER_HOUR)

    def fail(self, problem: str) -> None:
        """Record what is wrong and what to do about it."""
        self.problem = problem
        if problem not in self._told and self._tell(logging.WARNING, problem):
            self._told.add(problem)

    def recover(self) -> None:
        if self._told:
            self._tell(logging.INFO, "working again")
            self._told.clear()
        self.problem = None

    def _tell(self, level: int, message: str) -> bool:
        now = self._timer()
        if len(self._lines_at) == LINES_PER_HOUR and now - self._lines_at[0] < HOUR_S:
            return False
        self._lines_at.append(now)
        log.log(level, "%s: %s", self.part, message)
        return True
