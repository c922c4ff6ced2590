"""Forecasting every node from the hour that has just ended."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from tyndall_hub.config.forecast import ForecastSettings
from tyndall_hub.forecasts.outlook import Outlook, last_hour, published
from tyndall_hub.forecasts.weather import stored_weather
from tyndall_hub.neighbours import find_neighbours
from tyndall_hub.store import Store, doubts, forecasts, hours, nodes
from tyndall_shared.arrays import Floats, Mask
from tyndall_shared.channels import CLIMATE
from tyndall_shared.errors import TyndallError
from tyndall_shared.flags import INHERITED
from tyndall_shared.forecast_inputs import (
    MAX_NEIGHBOURS,
    WEATHER_CHANNELS,
    WEATHER_PAST_HOURS,
    no_weather,
)
from tyndall_shared.hours import HOUR_S

if TYPE_CHECKING:
    from tyndall_shared.runner import Model

# After an hour's end, the time for every node to send it, so that each has its neighbours'.
WAIT_S = 60
# Nodes in one call to the model, which bounds its memory.
CHUNK = 64
# Of a neighbour.
MAX_DISTANCE_KM = 100


def load_forecaster(path: Path) -> "Model":
    # Only a hub with a forecaster spends 16 MiB on ONNX Runtime.
    from tyndall_shared.runner import Model

    model = Model.load(path, "forecast")
    if model.card.channels != ("pm25",):
        raise TyndallError(f"{path} forecasts {model.card.channels[0]}, and the hub needs pm25")
    return model


def update_forecasts(store: Store, settings: ForecastSettings, now_s: float) -> int:
    """Forecast the nodes that have the last hour and no forecast from it. Returns how many.

    Without a model, the nodes' own forecasts are kept.
    """
    hour_s = last_hour(now_s - WAIT_S)
    with store.read() as db:
        latest = hours.at(db, hour_s, ["pm25", "flags"]).dropna(subset="pm25")
        due = set(latest.index) - forecasts.nodes_forecast_from(db, hour_s)
        if not due:
            return 0
        reporting = [node for node in nodes.every(db) if node.key in latest.index]
        wanted = [node for node in reporting if node.key in due]
        if settings.model:
            excluded = {each.node for each in doubts.between(db, hour_s, hour_s + HOUR_S)}
            trusted = [node for node in reporting if node.key not in excluded]
            model = load_forecaster(settings.model)  # Afresh, so that the file can be replaced.
            made = dict(_forecast(db, model, settings, hour_s, wanted, trusted))
        else:
            own = {
                key: published(each, now_s)
                for key, each in nodes.published_forecasts(db, due).items()
            }
            made = {key: each for key, each in own.items() if each and each.time_s == hour_s}
    for key, outlook in made.items():
        inherited = set(INHERITED) & set(str(latest["flags"][key]).split())
        outlook.flags.extend(sorted(inherited - set(outlook.flags)))
    if made:
        with store.write() as db:
            forecasts.add(db, [outlook.row(key) for key, outlook in made.items()])
    return len(made)


def _forecast(
    db: sa.Connection,
    model: "Model",
    settings: ForecastSettings,
    hour_s: int,
    wanted: Sequence[nodes.Node],
    trusted: Sequence[nodes.Node],
) -> Iterator[tuple[int, Outlook]]:
    network = trusted if model.card.neighbours else []
    nearest = find_neighbours(wanted, network, MAX_NEIGHBOURS, MAX_DISTANCE_KM)
    neighbours = {node.key: nearest.of(row) for row, node in enumerate(wanted)}
    keys = sorted({*neighbours, *(key for near in neighbours.values() for key in near)})
    history = _windows(db, hour_s, model.card.window_hours, "pm25", keys)
    history = np.vstack([history, np.full_like(history[0], np.nan)])  # The last row pads.
    row_of = {key: row for row, key in enumerate(keys)}
    weather, from_service = _weather(db, model, settings, hour_s, wanted)
    for first in range(0, len(wanted), CHUNK):
        some = [node.key for node in wanted[first : first + CHUNK]]
        near = [[row_of[each] for each in neighbours[key]] + [-1] * MAX_NEIGHBOURS for key in some]
        forecast = model.forecast(
            history[[row_of[key] for key in some], :, None],
            np.full(len(some), hour_s),
            settings.exceedance_level,
            neighbours=history[[rows[:MAX_NEIGHBOURS] for rows in near]].transpose(0, 2, 1),
            weather=weather[first : first + CHUNK],
        )
        values = np.stack([forecast.value, forecast.low, forecast.high, forecast.exceedance], -1)
        for place, key in enumerate(some):
            if np.isfinite(values[place]).all():
                yield (
                    key,
                    Outlook(
                        time_s=hour_s,
                        source="hub",
                        model=model.id,
                        flags=list(forecast.flags[place]),
                        level=settings.exceedance_level,
                        neighbours=len(neighbours[key]),
                        weather=bool(from_service[first + place]),
                        hours=values[place],
                    ),
                )


def _weather(
    db: sa.Connection,
    model: "Model",
    settings: ForecastSettings,
    hour_s: int,
    wanted: Sequence[nodes.Node],
) -> tuple[Floats, Mask]:
    """The service's weather where there is some, or else the node's own thermometer's."""
    use_service = settings.weather and model.card.weather
    weather = stored_weather(db, wanted, hour_s) if use_service else no_weather(len(wanted))
    from_service = np.asarray(np.isfinite(weather).any(axis=(1, 2)))
    alone = np.flatnonzero(~from_service).tolist()
    if model.card.weather and alone:
        keys = [wanted[place].key for place in alone]
        for channel in CLIMATE:
            own = _windows(db, hour_s, WEATHER_PAST_HOURS, channel, keys)
            weather[alone, :WEATHER_PAST_HOURS, WEATHER_CHANNELS.index(channel)] = own
    return weather, from_service


def _windows(
    db: sa.Connection, hour_s: int, length: int, column: str, keys: Sequence[int]
) -> Floats:
    """[node, hour], ending with the hour at `hour_s`."""
    start_s, end_s = hour_s - (length - 1) * HOUR_S, hour_s + HOUR_S
    return hours.wide(db, start_s, end_s, column, keys).to_numpy(np.float32).T
