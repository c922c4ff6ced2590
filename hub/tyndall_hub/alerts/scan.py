"""Examining the hours that are new in the store, whether that is one hour or ten years."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import pandas as pd
import sqlalchemy as sa

from tyndall_hub.alerts import drift, service, silence, stuck
from tyndall_hub.alerts.comparison import find_candidates, neighbours_median
from tyndall_hub.geography import compact_groups
from tyndall_hub.neighbours import Neighbours
from tyndall_hub.store import Store, alerts, doubts, exclusions, hours
from tyndall_hub.store.alerts import AlertKind, Span, StoredAlert
from tyndall_hub.store.nodes import Node
from tyndall_hub.times import END_OF_TIME_S, Period
from tyndall_shared.arrays import Doubles
from tyndall_shared.geography import points_km
from tyndall_shared.hours import DAY_S, HOUR_S

# The nodes and days that are examined at once, which bounds the memory.
BATCH_NODES, BATCH_DAYS = 128, 70
# The earlier hours in which a run of equal or missing values may have begun.
LOOKBACK_S = 96 * HOUR_S


def examine(store: Store, network: Sequence[Node], until_s: dict[int, int], silent_s: int) -> None:
    """Each node goes on from where it was left, so one that sends its hours late misses nothing.

    It stops wherever the operator paused or resumed the node, which cleared its alerts. So hours
    that are examined late, or a second time, do not undo what the operator did.
    """
    network = [node for node in network if node.first_hour_s is not None]
    records = {node.key: _record(node, until_s[node.key]) for node in network}
    done = _examined(store, network, records)
    with store.read() as db:
        actions = service.action_times(db)
    while waiting := [node for node in network if done[node.key] < records[node.key].end_s]:
        end_s = min(done[node.key] for node in waiting) + BATCH_DAYS * DAY_S
        existing = [node for node in network if records[node.key].start_s < end_s]
        for subjects in _nearby_groups([node for node in waiting if done[node.key] < end_s]):
            due = {}
            for key in (node.key for node in subjects):
                stops_s = [each for each in map(_hour_start, actions[key]) if each > done[key]]
                due[key] = Span(done[key], min(end_s, records[key].end_s, *stops_s))
            found = _find(store, subjects, find_candidates(subjects, existing), due, silent_s)
            done |= {key: span.end_s for key, span in due.items()}
            with store.write() as db:
                alerts.save(db, found)
                alerts.set_examined(db, {key: Span(records[key].start_s, done[key]) for key in due})
                for key, span in due.items():
                    for time_s in _actions_reached(actions[key], span, records[key]):
                        alerts.clear_earlier(db, key, time_s)


def _actions_reached(times_s: list[int], examined: Span, record: Span) -> list[int]:
    """Those up to the hour at which the examination stopped, or all if no hours are left."""
    end_s = examined.end_s + HOUR_S if examined.end_s < record.end_s else END_OF_TIME_S
    return sorted(each for each in times_s if examined.start_s <= each < end_s)


def _hour_start(time_s: int) -> int:
    return time_s // HOUR_S * HOUR_S


def _nearby_groups(network: Sequence[Node]) -> list[list[Node]]:
    """Nodes that stand together share their neighbours, whose hours are then read only once."""
    points = points_km(*np.array([(n.latitude or 0, n.longitude or 0) for n in network]).T)
    return [[network[row] for row in rows] for rows in compact_groups(points, BATCH_NODES)]


def _find(
    store: Store, subjects: list[Node], candidates: Neighbours, due: dict[int, Span], silent_s: int
) -> list[StoredAlert]:
    with store.read() as db:
        batch = _Batch(db, candidates, due)
        found = batch.find_stuck_and_silent(subjects, silent_s)
        return found + batch.find_drift(found)


def _record(node: Node, until_s: int) -> Span:
    """The node's hours up to then, as the UTC hours that `hours.wide` counts them for."""
    first_s, last_s = (
        ((time_s or 0) + HOUR_S // 2 - 1) // HOUR_S * HOUR_S
        for time_s in (node.first_hour_s, node.last_hour_s)
    )
    return Span(first_s, min(last_s + HOUR_S, _hour_start(until_s)))


def _examined(store: Store, network: Sequence[Node], records: dict[int, Span]) -> dict[int, int]:
    """Up to when each node has been examined. One that has gained older hours starts over."""
    with store.read() as db:
        spans = alerts.examined_spans(db)
    older = [n for n in network if n.key in spans and records[n.key].start_s < spans[n.key].start_s]
    if older:
        with store.write() as db:
            alerts.forget(db, [node.key for node in older], (AlertKind.STUCK, AlertKind.DRIFT))
            alerts.forget(db, [node.key for node in older if node.imported], (AlertKind.SILENT,))
            spans = alerts.examined_spans(db)
    return {
        key: spans[key].end_s if key in spans else each.start_s for key, each in records.items()
    }


class _Batch:
    """Some nodes' hours that are `due`, with as much before them as the rules need."""

    def __init__(self, db: sa.Connection, candidates: Neighbours, due: dict[int, Span]) -> None:
        self._db, self._candidates, self._due = db, candidates, due
        self._starts_s, self._ends_s = np.array(list(due.values())).T
        start_s, self._end_s = int(self._starts_s.min()), int(self._ends_s.max())
        self._runs_from_s = start_s - LOOKBACK_S
        self._midnights_s = range((start_s // DAY_S + 1) * DAY_S, self._end_s + 1, DAY_S)
        self._from_s = self._runs_from_s
        if self._midnights_s:
            self._from_s = self._midnights_s[0] - drift.HISTORY_DAYS * DAY_S
        self._paused = [each.period for each in exclusions.between(db)]
        keys = np.union1d(candidates.nodes, candidates.keys).tolist()
        self._stored = hours.wide(db, self._from_s, self._end_s, keys=keys)

    def find_stuck_and_silent(self, subjects: Sequence[Node], silent_s: int) -> list[StoredAlert]:
        stored = self._stored.loc[self._runs_from_s :]
        pm25, own = doubts.without(stored, self._paused), list(self._due)
        # A calibration turns a stuck reading into one that moves with the weather.
        raw = hours.wide(self._db, self._runs_from_s, self._end_s, "pm25_raw", own)
        readings = doubts.without(raw.where(raw.notna(), stored[own]), self._paused).to_numpy()
        current = {(each.node, each.kind): each for each in alerts.find(self._db, open_only=True)}

        def implied(row: int, count: int) -> Doubles:
            return neighbours_median(pm25[self._candidates.of(row)].to_numpy()[:count])

        found = []
        for row, node in enumerate(subjects):
            key, (start_s, end_s) = node.key, self._due[node.key]
            count = (end_s - self._runs_from_s) // HOUR_S
            history = key, stored.index.to_numpy()[:count], readings[:count, row]
            neighbours = cache(partial(implied, row, count))
            found += stuck.find_stuck(
                *history, neighbours, start_s, current.get((key, AlertKind.STUCK))
            )
            if node.imported:
                gaps = silence.find_gaps(
                    *history, silent_s, start_s, current.get((key, AlertKind.SILENT))
                )
                found += [each for each in gaps if not self._begins_in_pause(each)]
        return found

    def find_drift(self, just_found: list[StoredAlert]) -> list[StoredAlert]:
        if not self._midnights_s:
            return []
        while_stuck = {
            (each.node, each.raised_s): each.cleared_s or END_OF_TIME_S
            for each in (*alerts.find(self._db, kind=AlertKind.STUCK), *just_found)
            if each.kind == AlertKind.STUCK
        }
        excluded = self._paused + [Period(*start, end_s) for start, end_s in while_stuck.items()]
        restarts = service.restarts(self._db)
        detector = drift.DriftDetector(
            doubts.without(self._stored, excluded),
            self._candidates,
            reversed(alerts.find(self._db, kind=AlertKind.DRIFT)),
            restarts + _model_changes(self._db, self._from_s, self._end_s, self._stored.columns),
            service.accepted_levels(self._db),
        )
        found = []
        for end_s in self._midnights_s:
            paused = [key for key, start_s, until_s in self._paused if start_s < end_s <= until_s]
            due = (self._starts_s < end_s) & (end_s <= self._ends_s)
            found += detector.judge(end_s, due & ~np.isin(self._candidates.nodes, paused))
        return found

    def _begins_in_pause(self, alert: StoredAlert) -> bool:
        return any(
            key == alert.node and start_s <= alert.raised_s and alert.since_s < end_s
            for key, start_s, end_s in self._paused
        )


def _model_changes(
    db: sa.Connection, start_s: int, end_s: int, keys: pd.Index
) -> list[tuple[int, int]]:
    """A new calibration moves a node's level on purpose."""
    models = hours.daily_models(db, start_s, end_s, keys)
    before = models.groupby("node")["model"].shift()
    changes = models[before.notna() & (models["model"] != before)]
    return list(zip(changes["node"].tolist(), changes["time"].tolist(), strict=True))
