"""The demo nodes' forecasts, by a rule of thumb: a trained forecaster needs the trainer."""

import numpy as np
from scipy.special import ndtr

from tyndall_shared.arrays import Doubles
from tyndall_shared.hours import FORECAST_HOURS

PAST_HOURS = 14 * 24
LEVEL = 35.0
FADING_HOURS = 9
Z_90 = 1.645


def forecast(past: Doubles) -> Doubles:
    """[hour ahead, (value, low, high, exceedance)], as the last hour fades into the usual day."""
    usual = np.median(np.log(past[-PAST_HOURS:]).reshape(-1, 24), axis=0)
    kept = np.exp(-np.arange(1, FORECAST_HOURS + 1) / FADING_HOURS)
    middle = usual + kept * (np.log(past[-1]) - usual[-1])
    spread = 0.5 * np.sqrt(1 - kept**2)
    values = np.exp([middle, middle - Z_90 * spread, middle + Z_90 * spread])
    return np.column_stack([*values, ndtr((middle - np.log(LEVEL)) / spread)]).round(2)
