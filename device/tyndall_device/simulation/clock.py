"""A clock that moves only when told to, and can be wrong in the ways that a Pi's is."""

import uuid


class SimulatedClock:
    def __init__(self, true_s: float, synchronised: bool = True) -> None:
        self.true_s = true_s
        self.reboot(0.0, synchronised)

    def reboot(self, error_s: float, synchronised: bool = False) -> None:
        self.boot_id = str(uuid.uuid4())
        self._booted_s = self.true_s
        self.set(error_s, synchronised)

    def set(self, error_s: float, synchronised: bool) -> None:
        """Step the wall clock to `error_s` ahead of the true time."""
        self._error_s, self._synchronised = error_s, synchronised

    def sleep(self, seconds: float) -> None:
        self.true_s += seconds

    def true(self) -> float:
        return self.true_s

    def uptime(self) -> float:
        return self.true_s - self._booted_s

    def wall(self) -> float:
        return self.true_s + self._error_s

    def synchronised(self) -> bool:
        return self._synchronised
