"""`tyndall-node resend`: put hours back in the queue, from which the node sends them."""

from pathlib import Path

from tyndall_device.clock import Period
from tyndall_device.record import database
from tyndall_device.record.schema import existing_store
from tyndall_device.record.store import Store
from tyndall_device.status_socket import read_status
from tyndall_shared.errors import TyndallError


def resend(state_dir: Path, period: Period, simulated: bool) -> None:
    running = read_status(state_dir)
    if running and running.health.store.status == "memory":
        raise TyndallError(f"the node cannot use its store: {running.health.problems['store']}")
    path, _ = existing_store(state_dir, running.health.simulated if running else simulated)
    with database.opened(path, write=True) as opened:
        count = Store(opened).delivery.queue_again(period)
    if not count:
        raise TyndallError(
            f"{path} has no hours {'yet' if period == Period() else 'in that period'}"
        )
    when = "is sending them now" if running else "will send them when it runs"
    print(f"Queued {count} hours; the node {when}")
