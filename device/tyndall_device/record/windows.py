"""Minutes become hourly means: clock hours for the record, and sliding ones for the present."""

from collections.abc import Sequence
from typing import NamedTuple

from tyndall_device.clock import MINUTE_S
from tyndall_device.record.minutes import Means
from tyndall_device.record.store import Store, means_of
from tyndall_device.record.timeline import Moment
from tyndall_shared.channels import CHANNELS
from tyndall_shared.hours import COMPLETE_SHARE, HOUR_S

COMPLETE_MINUTES = round(60 * COMPLETE_SHARE)
# A channel that has been silent for longer has no present value.
FRESH_S = 3 * MINUTE_S


def complete_means(channels: Sequence[str] = CHANNELS) -> str:
    """SQL for the hour rule: each channel's mean over a group of minutes, if it has enough."""
    mean = "CASE WHEN count({0}) >= {1} THEN avg({0}) END"
    return ", ".join(mean.format(channel, COMPLETE_MINUTES) for channel in channels)


def hour_start(time_s: float, phase_s: int = 0) -> int:
    """The start of the hour that holds `time_s`, where hours begin `phase_s` after UTC's."""
    return int((time_s - phase_s) // HOUR_S) * HOUR_S + phase_s


class EndedHour(NamedTuple):
    stretch: int
    start_s: int
    means: Means
    corrected: bool
    last_minute_id: int


def next_ended_hour(store: Store, now: Moment, phase_s: int) -> EndedHour | None:
    """The oldest clock hour that is over and has minutes not yet summed up."""
    pending = store.database.query(
        "SELECT id, stretch, time FROM minutes WHERE id > "
        "ifnull((SELECT value FROM notes WHERE name = 'summed_up_to'), 0) ORDER BY id LIMIT 1"
    )
    if not pending:
        return None
    [(first_id, stretch, time_s)] = pending
    start_s = hour_start(time_s, phase_s)
    if stretch == now.stretch and now.time_s < start_s + HOUR_S:
        return None
    [(last_id, corrected, *means)] = store.database.query(
        f"SELECT max(id), max(corrected), {complete_means()} FROM minutes "
        "WHERE id BETWEEN ?1 - 120 AND ?1 + 120 AND stretch = ?2 AND time - ?3 BETWEEN 0 AND 3599",
        *(first_id, stretch, start_s),
    )
    return EndedHour(stretch, start_s, means_of(means), bool(corrected), last_id)


class LiveWindow(NamedTuple):
    """Means of 60 minutes each, oldest first. The newest begins at `start_s`."""

    hours: list[Means]
    start_s: int
    # Whether the newest mean of PM2.5 rests on fewer minutes than the hour rule asks.
    partial: bool


def live_window(store: Store, now: Moment, length: int, channels: Sequence[str]) -> LiveWindow:
    """The `length` hours that end now. `channels` must begin with pm25."""
    end_s = int(now.time_s // MINUTE_S) * MINUTE_S
    if latest := store.latest_minute(now.stretch):
        end_s = max(end_s, latest.start_s + MINUTE_S)
    recent = "FROM minutes WHERE id > (SELECT max(id) FROM minutes) - ?1 AND stretch = ?2"
    rows = store.database.query(
        f"SELECT (?3 - time - 1) / {HOUR_S} AS age, {complete_means(channels)} {recent} "
        f"AND ?3 - time BETWEEN {HOUR_S + 1} AND ?4 GROUP BY age",
        *(60 * (length + 1), now.stretch, end_s, length * HOUR_S),
    )
    by_age = {age: means_of(means, channels) for age, *means in rows}
    fresh = "CASE WHEN max(iif({0} IS NULL, 0, time)) >= ?3 - {1} THEN avg({0}) END"
    [(minutes, *newest)] = store.database.query(
        f"SELECT count(pm25), {', '.join(fresh.format(each, FRESH_S) for each in channels)} "
        f"{recent} AND ?3 - time BETWEEN 1 AND {HOUR_S}",
        *(120, now.stretch, end_s),
    )
    by_age[0] = means_of(newest, channels)
    hours = [by_age.get(age, {}) for age in reversed(range(length))]
    return LiveWindow(hours, end_s - HOUR_S, minutes < COMPLETE_MINUTES)
