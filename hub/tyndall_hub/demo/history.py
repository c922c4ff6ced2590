"""The town's older record. It goes straight into the store, as the embedded broker is slow."""

import numpy as np

from tyndall_hub import pausing
from tyndall_hub.demo import fleet, forecaster
from tyndall_hub.demo.fleet import node_id
from tyndall_hub.demo.town import HISTORY_S, SENSORS, TROUBLE_AGE_S, DemoSensor, Town
from tyndall_hub.forecasts import Outlook
from tyndall_hub.store import Store, forecasts, ingest, nodes, rollups
from tyndall_shared.flags import Flag
from tyndall_shared.hours import DAY_S, HOUR_S

FORECAST_DAYS = 6
NOTES = {"paused": "Taken down while its mast is painted.", "retired": "The building was sold."}


def write_history(store: Store, town: Town, until_s: int) -> None:
    """The hours that had ended by then, and what the nodes forecast in the last days."""
    end_s = until_s // HOUR_S * HOUR_S
    with store.write() as db:
        rollups.set_utc_offset(db, town.utc_offset_s)
        keys = nodes.register(db, map(node_id, SENSORS), simulated=True)
        for sensor, key in zip(SENSORS, keys.values(), strict=True):
            every_s = range(end_s - HISTORY_S, end_s, HOUR_S)
            starts_s = [each for each in every_s if town.reports(sensor, each)]
            rows = fleet.readings(town, sensor, starts_s)
            for start_s, row in zip(starts_s, rows, strict=True):
                row.update(node=key, time=start_s, flags=" ".join(row["flags"]))
            ingest.add_hours(db, rows)
            nodes.update(db, {key: _known(sensor, starts_s[-1])})
            pm25 = np.array([row["pm25"] for row in rows])
            made = [
                _outlook(start_s, forecaster.forecast(pm25[: place + 1])).row(key)
                for place, start_s in enumerate(starts_s)
                if start_s > end_s - FORECAST_DAYS * DAY_S and place % 6 == 0
            ]
            forecasts.add(db, made)


def take_out_of_service(store: Store, town: Town) -> None:
    for sensor in SENSORS:
        if sensor.trouble == "paused" or sensor.trouble == "retired":
            since_s, note = town.start_s - TROUBLE_AGE_S[sensor.trouble], NOTES[sensor.trouble]
            pausing.take_out(store, node_id(sensor), sensor.trouble, note, town.start_s, since_s)


def _known(sensor: DemoSensor, last_hour_s: int) -> dict[str, object]:
    known = {"mqtt_id": sensor.id, "announced_name": sensor.name, "heard_s": last_hour_s + HOUR_S}
    if sensor.shares_location:
        known |= {"announced_latitude": sensor.latitude, "announced_longitude": sensor.longitude}
    return known


def _outlook(time_s: int, hours: np.ndarray) -> Outlook:
    return Outlook(time_s, "node", None, [Flag.SIMULATED], forecaster.LEVEL, 0, False, hours)
