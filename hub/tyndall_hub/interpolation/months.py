"""Keeping a learned structure in the store for each month of the record."""

import hashlib

import msgspec
import pandas as pd

from tyndall_hub.interpolation.learning import learn
from tyndall_hub.store import Store, doubts, nodes, rollups, spatial_models
from tyndall_hub.times import END_OF_TIME_S
from tyndall_shared.hours import DAY_S, HOUR_S

# A month that has only begun is learned together with the end of the one before.
MIN_WINDOW_S = 28 * DAY_S
# A month is learned again once its hours have grown by this share, or about daily.
GROWTH = 0.03


def refit(store: Store, now_s: int) -> None:
    """Learn the months whose hours, sites or exclusions have changed, the newest first."""
    with store.read() as db:
        sites = spatial_models.sites(db)
        if sites.empty:
            return
        simulated, keys = nodes.all_simulated(db), sites.index.tolist()
        months, known = (
            rollups.of_nodes.monthly(db, keys),
            spatial_models.fingerprints(db, simulated),
        )
        excluded = doubts.between(db, 0, END_OF_TIME_S)
    record_end_s = min(int(sites["last_hour_s"].max()), now_s) + HOUR_S
    for _, month in reversed(list(months[months["hours"] > 0].groupby("date"))):
        first_day = rollups.day_number(month["date"].iloc[0].date())
        month_s, next_month_s = (day * DAY_S for day in rollups.month_bounds(first_day))
        end_s = min(next_month_s, record_end_s)
        start_s = min(month_s, end_s - MIN_WINDOW_S)
        # Only what is fixed goes into the digest, and so no end that moves with the clock.
        relevant = [
            (key, start, min(end, next_month_s))
            for key, start, end in excluded
            if start < next_month_s and end > month_s - MIN_WINDOW_S
        ]
        present = sites.loc[sorted(month["node"]), ["kind", "latitude", "longitude"]]
        digest = hashlib.sha256(f"{present.to_csv()}{relevant}".encode()).hexdigest()
        count, last = int(month["hours"].sum()), known.get(month_s)
        if (
            last
            and last.digest == digest
            and abs(count - last.month_hours) <= GROWTH * last.readings
        ):
            continue
        readings, texts = _learn(store, sites, start_s, end_s)
        with store.write() as db:
            spatial_models.save(
                db, month_s, simulated, spatial_models.Fingerprint(digest, count, readings), *texts
            )


def _learn(
    store: Store, sites: pd.DataFrame, start_s: int, end_s: int
) -> tuple[int, tuple[str | None, str | None]]:
    """The number of readings, and the structure and its accuracy as JSON."""
    with store.read() as db:
        readings = doubts.trusted(db, start_s, end_s, sites.index.tolist())
        widths = spatial_models.relative_widths(db, start_s, end_s, sites.index)
    uncertainty = widths.reindex(sites.index).mask(sites["kind"] == "reference", 0)
    learned, count = learn(readings, sites.assign(uncertainty=uncertainty)), readings.count().sum()
    if learned is None:
        return int(count), (None, None)
    structure, accuracy = (msgspec.json.encode(each).decode() for each in learned)
    return int(count), (structure, accuracy)
