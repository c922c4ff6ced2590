"""The model in use, which follows its file."""

import logging
import math
import time
from typing import TYPE_CHECKING

from tyndall_device.condition import Condition
from tyndall_device.config import Config
from tyndall_device.models.probe import Probe
from tyndall_shared.errors import TyndallError
from tyndall_shared.model_card import Kind

if TYPE_CHECKING:
    from tyndall_shared.runner import Model

log = logging.getLogger("tyndall")

# A failure may have been the machine's, such as a lack of memory, and not the file's.
RETRY_S = 3600.0


class Slot:
    def __init__(self, kind: Kind, config: Config) -> None:
        self.model: Model | None = None
        self.condition = Condition(f"{kind} model")
        self._kind, self._path = kind, config.model_path(kind)
        self._required = kind in config.named_models()
        self._seen: tuple[int, int, int] | None = None
        self._retry_at = -math.inf
        self._probe: Probe | None = None

    @property
    def window_hours(self) -> int:
        return self.model.card.window_hours if self.model else 1

    @property
    def channels(self) -> tuple[str, ...]:
        return self.model.card.channels if self.model else ()

    def refresh(self, wait: bool = False) -> bool:
        """Notice a new file, and switch to it once it has passed. True when the slot changes."""
        if (version := self._version()) != self._seen or time.monotonic() >= self._retry_at:
            self.close()
            self._seen, self._retry_at = version, math.inf
            if version is None:
                self.fail(f"{self._path} does not exist" if self._required else None)
                return True
            try:
                self._probe = Probe(self._path, self._kind)
            except OSError as error:
                self.fail(f"cannot try {self._path}: {error.strerror}")
                return True
        if not self._probe or not (wait or self._probe.finished()):
            return False
        verdict, self._probe = self._probe.verdict(), None
        if verdict.problem:
            self.fail(verdict.problem)
        else:
            self._load()
        return True

    def fail(self, problem: str | None) -> None:
        """Go without a model until the file changes, or it is time to try again."""
        self.model = None
        if problem:
            self.condition.fail(problem)
            self._retry_at = time.monotonic() + RETRY_S
        else:
            self.condition.recover()

    def close(self) -> None:
        if self._probe:
            self._probe.cancel()
            self._probe = None

    def _load(self) -> None:
        from tyndall_shared.runner import Model

        try:
            self.model = Model.load(self._path, self._kind)
        except TyndallError as error:
            self.fail(str(error))
            return
        self.condition.recover()
        log.info("%s model: using %s (%s)", self._kind, self.model.id, self.model.card.name)

    def _version(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size
