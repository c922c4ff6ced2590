"""When the operator took nodes out of service, and put them back."""

from collections import defaultdict

import sqlalchemy as sa

from tyndall_hub.store import exclusions, statements
from tyndall_hub.store.statements import Action


def resumed(db: sa.Connection) -> dict[int, int | None]:
    """When each node that was ever out of service last came back, or None if it has not."""
    return dict(restarts(db)) | dict.fromkeys(exclusions.out_of_service(db))


def restarts(db: sa.Connection) -> list[tuple[int, int]]:
    """Each node's key, with a time from which its usual level is learned afresh."""
    said = statements.in_force(db, Action.RESUME, Action.ACCEPT)
    return [(each.node or 0, each.start_s) for each in said]


def accepted_levels(db: sa.Connection) -> list[tuple[int, int, float]]:
    said = statements.in_force(db, Action.ACCEPT)
    return [(each.start_s, each.node or 0, each.accepted_ratio or 1) for each in said]


def action_times(db: sa.Connection) -> defaultdict[int, list[int]]:
    times_s: defaultdict[int, list[int]] = defaultdict(list)
    for said in statements.in_force(db, Action.PAUSE, Action.RETIRE, Action.RESUME, Action.ACCEPT):
        times_s[said.node or 0].append(said.start_s)
    return times_s
