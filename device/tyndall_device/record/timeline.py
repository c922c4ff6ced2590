"""The node's own time: uptime plus an offset, which only a synchronised clock may change.

A Pi boots with whatever time it last saved. Until that is confirmed, the node counts on from
there in a doubtful *stretch*. Times within a stretch are right relative to each other, so one
shift corrects them all once the true time is known.
"""

import logging
import os
from contextlib import suppress
from typing import NamedTuple

import msgspec

from tyndall_device.clock import MINUTE_S, Clock
from tyndall_device.record.database import Statement
from tyndall_device.record.schema import VERIFIED
from tyndall_device.record.store import Store, set_note
from tyndall_shared.hours import HOUR_S

log = logging.getLogger("tyndall")

# A step up to this size is drift.
TOLERANCE_S = 30.0
# How long a synchronised clock must contradict verified times before it is believed over them.
PATIENCE_S = 1800.0


class Moment(NamedTuple):
    time_s: float
    stretch: int
    # Whole minutes by which time was corrected just now.
    shift_s: int = 0

    @property
    def verified(self) -> bool:
        return self.stretch == VERIFIED


class _Anchor(msgspec.Struct, frozen=True):
    """Kept in the store, so that a restart without a reboot carries on the same count."""

    boot_id: str
    offset_s: float
    stretch: int
    began_s: float  # The stretch's start, in uptime.
    was_verified: bool


class Timeline:
    def __init__(self, clock: Clock, store: Store, patience_s: float = PATIENCE_S) -> None:
        self._clock, self._store, self._patience_s = clock, store, patience_s
        self._disputed_since: float | None = None
        with suppress(msgspec.DecodeError):
            self._anchor = msgspec.json.decode(store.note("anchor") or "", type=_Anchor)
            if self._anchor.boot_id == clock.boot_id:
                return
        latest, uptime = store.latest_minute(), clock.uptime()
        guess_s = max(clock.wall(), latest.start_s + MINUTE_S if latest else 0)
        store.database.change(self._take(guess_s - uptime, _new_stretch(), was_verified=False))

    def now(self) -> Moment:
        uptime, shift_s = self._clock.uptime(), 0
        if self._clock.synchronised():
            shift_s = self._heed(self._clock.wall() - uptime)
        else:
            self._disputed_since = None
        return Moment(uptime + self._anchor.offset_s, self._anchor.stretch, shift_s)

    @property
    def undecided(self) -> bool:
        """Whether the time is doubtful, but may yet be verified within the hour it began in."""
        young = self._clock.uptime() - self._anchor.began_s < HOUR_S
        return young and self._anchor.stretch != VERIFIED

    def _heed(self, offset_s: float) -> int:
        anchor, uptime = self._anchor, self._clock.uptime()
        step_s = offset_s - anchor.offset_s
        if anchor.stretch == VERIFIED and abs(step_s) <= TOLERANCE_S:
            if abs(step_s) > 1:
                self._store.database.change(self._take(offset_s, VERIFIED))
            return 0
        if self._contradicts(offset_s):
            if self._disputed_since is None:
                self._disputed_since = uptime
            if anchor.stretch == VERIFIED:
                log.warning("clock: it jumped by %+.0f s; times are unverified for now", step_s)
                self._store.database.change(self._take(anchor.offset_s, _new_stretch()))
            if uptime - self._disputed_since < self._patience_s:
                return 0
            self._store.discredit(self._anchor.began_s + offset_s + TOLERANCE_S, _new_stretch())
        self._disputed_since = None
        shift_s = round(step_s / MINUTE_S) * MINUTE_S
        self._store.retime(self._anchor.stretch, shift_s, also=self._take(offset_s, VERIFIED))
        if shift_s and self._patience_s:
            log.info("clock: verified; unverified times are moved by %+d s", shift_s)
        return shift_s

    def _contradicts(self, offset_s: float) -> bool:
        if self._anchor.was_verified:
            return abs(offset_s - self._anchor.offset_s) > TOLERANCE_S
        latest = self._store.latest_minute(VERIFIED)
        return bool(latest and self._clock.uptime() + offset_s + TOLERANCE_S < latest.start_s)

    def _take(self, offset_s: float, stretch: int, was_verified: bool = True) -> Statement:
        """Adopt a new anchor, and return the statement that saves it."""
        clock = self._clock
        self._anchor = _Anchor(clock.boot_id, offset_s, stretch, clock.uptime(), was_verified)
        return set_note("anchor", msgspec.json.encode(self._anchor).decode())


def _new_stretch() -> int:
    return 1 + int.from_bytes(os.urandom(5))
