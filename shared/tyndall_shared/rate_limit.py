"""A token bucket."""

from collections.abc import Callable


class RateLimit:
    """Allows `burst` events at once, and `per_s` a second in the long run."""

    def __init__(self, per_s: float, burst: float, timer: Callable[[], float]) -> None:
        self._per_s, self._burst, self._timer = per_s, burst, timer
        self._tokens, self._counted_at = burst, timer()

    @property
    def ready(self) -> bool:
        now = self._timer()
        self._tokens = min(self._tokens + (now - self._counted_at) * self._per_s, self._burst)
        self._counted_at = now
        return self._tokens >= 1

    def count(self) -> None:
        self._tokens -= 1

    def allow(self) -> bool:
        """Count an event if the limit allows one now."""
        if ready := self.ready:
            self.count()
        return ready
