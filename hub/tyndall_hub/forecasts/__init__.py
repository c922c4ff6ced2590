"""Each site's next 24 hours, and how good such forecasts have been."""

from tyndall_hub.config import ForecastSettings
from tyndall_hub.forecasts.hourly import current, forecast_sites
from tyndall_hub.forecasts.scoring import RunningScore, score, update_scores
from tyndall_hub.store import Store, changes
from tyndall_hub.store.deployments import Deployments
from tyndall_hub.store.forecasts import StoredForecast

__all__ = ["RunningScore", "StoredForecast", "current", "score", "update"]


def update(store: Store, settings: ForecastSettings, now_s: float) -> int:
    """Make the forecasts that are due, and score the earlier ones. Returns how many it made."""
    with store.read() as db:
        pending, deployments = changes.pending(db, changes.Consumer.SCORES), Deployments(db)
    changed = [
        (site, each.start_s, each.end_s)
        for each in pending
        for site in deployments.sites_ever_named([each.node])
    ]
    made = forecast_sites(store, settings, now_s, changed)
    update_scores(store, now_s, changed)
    if pending:
        with store.write() as db:
            changes.settle(db, pending)
    return made
