"""Putting the method's answers into hours, and into the present value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import sqlalchemy as sa

from tyndall_hub.calibration import fixed
from tyndall_hub.calibration.stations import learning
from tyndall_hub.calibration.stations.correction import Corrected, Correction, Estimate, correct
from tyndall_hub.calibration.stations.network import Cells, Record
from tyndall_hub.calibration.stations.screening import REACH_KM
from tyndall_hub.calibration.stations.state import State
from tyndall_hub.store import station_calibration
from tyndall_hub.store.readings import ESTIMATE
from tyndall_hub.store.station_calibration import DailyCorrection
from tyndall_shared.arrays import Doubles, Indices, Mask
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S

# With one of these, the fixed calibration's top allows for smoke that it cannot tell from fog.
MAY_BE_SMOKE = {Flag.SUPPRESSED_SPIKE, Flag.SATURATED}


@dataclass(frozen=True)
class Applied:
    hours: pd.DataFrame
    corrections: pd.DataFrame  # With the fields of `DailyCorrection`.
    states: dict[int, State]  # At the start of each day after the first.


def to_hours(record: Record, state: State) -> Applied:
    """Correct the hours that follow the stations, given the state at the start of the first day."""
    hours, count = record.hours, len(record.hours)
    follows = hours["follows_stations"].to_numpy()
    estimate = np.full((3, count), np.nan)
    applies, learned, provisional, replaced = np.zeros((4, count), bool)
    learnt_by, daily = {record.days.start: state}, []
    for day, cells in record:
        corrected = correct(state, day)
        learnt_by[day.number + 1] = state = learning.learn(state, day, corrected)
        rows, where = cells.rows, (cells.hours, cells.columns)
        estimate[:, rows] = [each[where] for each in corrected.estimate]
        applies[rows] = corrected.applies[where] & follows[rows]
        learned[rows] = corrected.sensors["days"][cells.columns] > 0
        provisional[rows], replaced[rows] = corrected.provisional[where], corrected.replaced[where]
        daily.append(_daily(hours, Cells(*(each[applies[rows]] for each in cells)), corrected))

    states: dict[int, State] = {}
    for number in range(record.days.start + 1, record.days.stop + 1):
        states[number] = learnt_by.get(number) or states.get(number - 1) or learnt_by[number - 1]
    figures = {
        name: np.concatenate([each[name] for each in daily] or [np.zeros(0)])
        for name in DailyCorrection._fields
    }
    corrected_hours = _with(hours, Estimate(*estimate), applies, learned, provisional, replaced)
    return Applied(corrected_hours, pd.DataFrame(figures), states)


def to_present(db: sa.Connection, values: pd.DataFrame) -> pd.DataFrame:
    """Give each node's newest value its last correction. `values` is from `fixed.calibrate`."""
    following = values["node"][values["follows_stations"]].tolist()
    if not (last := station_calibration.in_force(db, following)):
        return values
    known = pd.DataFrame(last.values()).set_index("node").reindex(values["node"])
    numbers = known.drop(columns="model").astype(float)
    same_model = known["model"].fillna("").to_numpy() == values["model"].fillna("").to_numpy()
    applies = (values["follows_stations"] & values["pm25"].notna()).to_numpy() & same_model
    applies &= numbers["gain"].notna().to_numpy()

    age_s = np.maximum(values["time"].to_numpy() - numbers["time_s"].to_numpy(), 0)
    correction = Correction(*(numbers[name].to_numpy() for name in Correction._fields))
    correction = correction.later(age_s / HOUR_S)
    # A sensor that is still stuck says nothing of the present, and no station does yet.
    stuck = values["pm25_raw"].to_numpy() == numbers["stuck_raw"].to_numpy()
    value = np.where(stuck, np.nan, correction.value(values["pm25"].to_numpy()))
    learned, never = numbers["days"].to_numpy() > 0, np.zeros(len(values), bool)
    return _with(values, correction.estimate(value), applies, learned, never, stuck)


def _with(
    hours: pd.DataFrame, new: Estimate, applies: Mask, learned: Mask, provisional: Mask, stuck: Mask
) -> pd.DataFrame:
    old, flags = Estimate(*hours[list(ESTIMATE)].to_numpy().T), hours["flags"].to_numpy(object)
    with np.errstate(divide="ignore", invalid="ignore"):
        smoke = np.where(fixed.flagged(flags, MAY_BE_SMOKE) & (old.pm25 > 1), old.high, np.nan)
        new = new._replace(high=np.fmax(new.high, smoke * new.pm25 / old.pm25))
    values = np.where(applies, np.round(new, 2), old)
    return hours.assign(
        **dict(zip(ESTIMATE, values, strict=True)),
        flags=pd.Series(
            np.where(applies, _reflagged(flags, learned, provisional, stuck), flags),
            hours.index,
            object,
        ),
        own=hours["own"] & ~applies,
        pm25_fixed=np.where(applies, old.pm25, np.nan),
    )


def _reflagged(flags: fixed.Texts, learned: Mask, provisional: Mask, stuck: Mask) -> fixed.Texts:
    places, distinct = pd.factorize(flags, use_na_sentinel=False)
    shape = len(distinct), 2, 2, 2
    texts = np.empty(shape, object)
    for case in np.ndindex(shape):
        text, has_learned, is_provisional, is_stuck = distinct[case[0]], *case[1:]
        kept: list[str] = text.split() if isinstance(text, str) else []
        added = [Flag.PROVISIONAL] * is_provisional + [Flag.SENSOR_FAULT] * is_stuck
        every = dict.fromkeys([Flag.STATION_CALIBRATED, *kept, *added])
        if has_learned:
            every.pop(Flag.GENERIC_MODEL, None)
        texts[case] = " ".join(every)
    cases = (each.astype(np.intp) for each in (learned, provisional, stuck))
    return np.asarray(texts[places, *cases])


def _daily(hours: pd.DataFrame, cells: Cells, corrected: Corrected) -> dict[str, Doubles | Indices]:
    """The fields of `DailyCorrection` for each node's last one of those cells."""
    keys = hours["node"].to_numpy()[cells.rows]
    rows, hour, column = (each[np.diff(keys, append=-1) != 0] for each in cells)
    shape, sensors = corrected.own.shape, corrected.sensors[column]
    figures = {
        name: np.broadcast_to(values, shape)[hour, column]
        for name, values in corrected.correction._asdict().items()
    }
    settled = sensors["days"] >= learning.SETTLING_DAYS
    raw = hours["pm25_raw"].to_numpy()[rows]
    return figures | {
        "node": hours["node"].to_numpy()[rows],
        "time_s": hours["time"].to_numpy()[rows],
        "model": hours["model"].to_numpy(object)[rows],
        "station_km": np.where(figures["station_km"] <= REACH_KM, figures["station_km"], np.nan),
        "days": sensors["days"],
        "settled_gain": np.where(settled, sensors["settled_gain"], np.nan),
        "agreement": learning.agreement(sensors),
        "usual_agreement": sensors["usual_agreement"],
        "stuck_raw": np.where(corrected.replaced[hour, column], raw, np.nan),
    }
