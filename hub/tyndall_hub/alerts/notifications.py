"""Telling people and programs of alerts: once when each arises, and once when it clears.

Each channel remembers which open alerts it was told of. So one that failed catches up, and alerts
that came and went in imported history are never sent.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from tyndall_hub.alerts.formatting import DescribedAlert
from tyndall_hub.store import Store, notes
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import stamp
from tyndall_shared.topics import Publish

if TYPE_CHECKING:
    from apprise import Apprise


FORMAT_VERSION = 1
# A notification describes this many alerts, and counts the rest.
MAX_DESCRIBED = 10


def topic(alert: DescribedAlert) -> str:
    # An imported site's id may hold a slash or a wildcard.
    return f"tyndall-hub/alerts/{quote(alert.node, safe='')}/{alert.kind}"


def fields(alert: DescribedAlert) -> dict[str, Any]:
    """With its times in ISO 8601."""
    times = {"since": alert.since, "raised": alert.raised, "cleared": alert.cleared}
    return alert._asdict() | {name: time_s and stamp(time_s) for name, time_s in times.items()}


def publish_changes(
    store: Store, current: list[DescribedAlert], now_s: int, publish: Publish
) -> None:
    def send(changes: list[DescribedAlert]) -> None:
        for alert in changes:
            payload = {"format_version": FORMAT_VERSION, **fields(alert)}
            publish(topic(alert), msgspec.json.encode(payload), True)

    _send_changes(store, "announced_on_mqtt", current, now_s, send)


def notify_changes(
    store: Store, current: list[DescribedAlert], now_s: int, notify_file: Path
) -> None:
    """One message for all that has changed, so that a power cut does not send hundreds."""

    def send(changes: list[DescribedAlert]) -> None:
        notify(notify_file, *_message(changes))

    _send_changes(store, "notified", current, now_s, send)


def notify(notify_file: Path, title: str, body: str) -> None:
    """It counts as sent once any service has it, or the others would get it again and again."""
    services = load_services(notify_file)
    sent = [bool(service.notify(body, title, body_format="text")) for service in services]
    if not any(sent):
        raise TyndallError(f"no service in {notify_file} took the notification")
    if not all(sent):
        logging.getLogger("tyndall").warning("a service in %s did not take an alert", notify_file)


def load_services(notify_file: Path) -> "list[Apprise]":
    """The file has an Apprise URL on each line. No error quotes one, as they hold secrets."""
    from apprise import Apprise

    try:
        lines = notify_file.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8 text")
        raise TyndallError(f"cannot read {notify_file}: {reason}") from None
    # Apprise's own log quotes the URLs that it cannot use.
    logging.getLogger("apprise").setLevel(logging.CRITICAL)
    services = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            services.append(Apprise())
            if not services[-1].add(line):
                raise TyndallError(f"line {number} of {notify_file} is no URL that Apprise knows")
    if not services:
        raise TyndallError(f"{notify_file} names no service")
    return services


def _send_changes(
    store: Store,
    channel: str,
    current: list[DescribedAlert],
    now_s: int,
    send: Callable[[list[DescribedAlert]], None],
) -> None:
    with store.read() as db:
        told = {
            topic(alert): alert for alert in map(DescribedAlert._make, notes.get(db, channel, []))
        }
    still_open = {topic(alert): alert for alert in current}
    changes = [alert for name, alert in still_open.items() if name not in told]
    changes += [
        each._replace(cleared=now_s) for name, each in told.items() if name not in still_open
    ]
    if changes:
        send(changes)
        with store.write() as db:
            notes.put(db, channel, [list(alert) for alert in current])


def _message(changes: list[DescribedAlert]) -> tuple[str, str]:
    raised = sum(alert.cleared is None for alert in changes)
    title = f"Tyndall: {raised} raised, {len(changes) - raised} cleared"
    if len(changes) == 1:
        title = f"Tyndall: {changes[0].node}: {changes[0].kind}{'' if raised else ' cleared'}"
    paragraphs = [
        f"{alert.node}: the {alert.kind} alert has cleared."
        if alert.cleared
        else f"{alert.node}: {alert.kind} since {stamp(alert.since)}. {alert.seen} {alert.advice}"
        for alert in changes[:MAX_DESCRIBED]
    ]
    if len(changes) > MAX_DESCRIBED:
        paragraphs.append(f"And {len(changes) - MAX_DESCRIBED} more: see tyndall-hub alerts.")
    # Chat services take a node's "@everyone" for a mention unless a zero-width space splits it.
    return title.replace("@", "@\u200b"), "\n\n".join(paragraphs).replace("@", "@\u200b")
