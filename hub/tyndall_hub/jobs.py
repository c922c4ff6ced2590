"""The work that `serve` repeats. Each job has a thread, and fails without harming the others."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from tyndall_hub import advisories, alerts, delivery, forecasts, interpolation, publishing
from tyndall_hub.calibration import live
from tyndall_hub.calibration.stations import scores
from tyndall_hub.config import Config
from tyndall_hub.forecasts.weather import fetch_weather
from tyndall_hub.reports.schedule import Schedule
from tyndall_hub.store import Store
from tyndall_shared.errors import TyndallError
from tyndall_shared.hours import DAY_S
from tyndall_shared.open_meteo import OpenMeteo

log = logging.getLogger("tyndall")

# After a failure, a job is tried again at least so often.
RETRY_S = 300
# How long one run of a job gives way to a backlog, which can last for hours.
MAX_BACKLOG_WAIT_S = 600


class Job(NamedTuple):
    """`work` is given the store and the time.

    A `heavy` job may go through the whole record. Those take turns, so that their memory does not
    add up. They and those that are told to give way wait for the collector, with which they share
    the GIL.
    """

    name: str
    every_s: float
    work: Callable[[Store, int], object]
    heavy: bool = False
    gives_way: bool = False


def jobs(config: Config, publish: delivery.ConfirmedPublish | None) -> list[Job]:
    """`publish` is None on a hub that has no broker."""
    settings, rules = config.forecast, advisories.read_rules(config)
    chosen = [
        Job("hours", 2, lambda store, _: publishing.update(store), gives_way=True),
        Job("current readings", 2, live.update),
        Job("store check", DAY_S, lambda store, _: store.check(), heavy=True),
        Job(
            "forecasts",
            60,
            lambda store, now_s: forecasts.update(store, settings, now_s),
            gives_way=True,
        ),
        Job("station scores", DAY_S / 4, lambda store, _: scores.update(store), heavy=True),
        Job("map", 15, interpolation.refit, heavy=True),
        Job("alerts", 60, partial(alerts.update, settings=config.alerts, mqtt=bool(publish)), True),
        Job("advisories", 10, partial(advisories.update, rules=rules, mqtt=bool(publish))),
        Job("notifications", 2, delivery.Notifier().deliver),
    ]
    if publish:
        chosen.append(Job("outbox", 2, partial(delivery.publish_waiting, publish=publish)))
    if config.report:
        chosen.append(Job("reports", 600, Schedule(config).update, heavy=True))
    if settings.weather:
        service = OpenMeteo(settings.weather_url)
        chosen.append(Job("weather", 300, lambda store, now: fetch_weather(store, service, now)))
    return chosen


class Scheduler:
    """`busy` says whether the collector is taking in a backlog."""

    def __init__(self, store: Store, busy: Callable[[], bool], stop: threading.Event) -> None:
        self._store, self._busy, self._stop = store, busy, stop
        self._heavy_lock = threading.Lock()

    def repeat(self, job: Job) -> None:
        """Run the job now and then, until stopped. A failure is logged once, and so is its end."""
        problem = None
        while not self._stop.is_set():
            try:
                if job.heavy or job.gives_way:
                    self._run_after_backlog(job)
                else:
                    job.work(self._store, int(time.time()))
            except Exception as error:
                if repr(error) != problem and not self._stop.is_set():
                    unexpected = not isinstance(error, TyndallError)
                    log.warning("%s: %s", job.name, error, exc_info=unexpected)
                problem = repr(error)
            else:
                if problem:
                    log.info("%s: working again", job.name)
                problem = None
            self._stop.wait(min(job.every_s, RETRY_S) if problem else job.every_s)

    def _run_after_backlog(self, job: Job) -> None:
        deadline = time.monotonic() + MAX_BACKLOG_WAIT_S

        def wait_for_backlog() -> None:
            while self._busy() and time.monotonic() < deadline and not self._stop.wait(0.1):
                pass
            if self._stop.is_set():
                raise TyndallError("the hub is stopping")

        with self._heavy_lock if job.heavy else nullcontext():
            wait_for_backlog()
            job.work(self._store.with_hook(wait_for_backlog), int(time.time()))
