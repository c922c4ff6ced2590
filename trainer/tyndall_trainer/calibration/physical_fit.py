"""Fitting the physical model: what is expected of each coefficient, and what moves it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from tyndall_shared.arrays import Floats
from tyndall_shared.hours import HOUR_S
from tyndall_tables.scores import rmse
from tyndall_tables.windows import Windows, spread_rows
from tyndall_trainer.calibration.folds import dirtiest_weeks, later_weeks
from tyndall_trainer.calibration.inputs import Inputs
from tyndall_trainer.calibration.physical import Physical, Scales, Terms, dry_level, response
from tyndall_trainer.learning.backend import Tensor


class Prior(NamedTuple):
    """A coefficient before any data is seen. With no spread it is not fitted."""

    expected: float
    spread: float = 0
    low: float = -np.inf
    high: float = np.inf


# "Per SD" is per standard deviation of that input in training.
PRIORS = {
    "log_gain": Prior(0, 10, -5, 5),  # From the median raw value to the mean reference.
    "offset": Prior(0.1, 1, -1, 2),  # What the sensor cannot see, as a share of the mean.
    "humidity_offset": Prior(0, 0.3, -1, 1),  # Per SD.
    "temperature_offset": Prior(0, 0.1, -1, 1),  # Per SD.
    "temperature_gain": Prior(0, 0.02, -0.4, 0.4),  # [ln] per SD, like the two below.
    "pm1_gain": Prior(0, 0.1, -0.6, 0.6),
    "pm10_gain": Prior(0, 0.1, -0.6, 0.6),
    "kappa": Prior(0.05, 0.3, 0, 1),  # Water uptake.
    "fog": Prior(0, 1, 0, 4),  # The exponent by which coarse particles in humid air count less.
    "lag": Prior(0.1, 0.3, 0, 0.6),  # The previous hour's weight.
    # The share of a spike that is removed [ln]. None is, until the monitor shows it to be false.
    "damping": Prior(0, 0.3, 0, 0.95),
    # Where a humid spike begins, over the background [ln].
    "threshold": Prior(0.3, 0.5, -0.5, 1.2),
    "fine_exemption": Prior(0),  # 1 leaves spikes of fine particles alone.
}
PRIOR_WEIGHT = 5.0

KNEE_QUANTILE = 0.9

HUBER_WIDTH = 2.0  # In typical errors.
HALF_LIFE_DAYS, OLDEST_WEIGHT = 60, 0.2
# Neighbouring hours repeat each other, so more than this are no more evidence against a prior.
MAX_FITTED_WINDOWS = 3000
# Half of κ is kept if it cuts the validation error by the margin [ln], and three quarters if by the
# softness more.
KAPPA_MARGIN, KAPPA_SOFTNESS = 0.03, 0.06

_THREAD_POOLS = ThreadpoolController()


def recency_weights(windows: Windows) -> Floats:
    """Sensors drift, so recent weeks weigh most."""
    age_days = (windows.starts_s.max() - windows.starts_s) / (24 * HOUR_S)
    return np.asarray(OLDEST_WEIGHT + 0.5 ** (age_days / HALF_LIFE_DAYS))


class Recipe(NamedTuple):
    priors: Mapping[str, Prior] = PRIORS
    weights: Callable[[Windows], Floats] = recency_weights
    validates_kappa: bool = True


def fit_physical(windows: Windows, channels: tuple[str, ...], recipe: Recipe) -> Physical:
    rows = spread_rows(len(windows), MAX_FITTED_WINDOWS)
    weights, windows = recipe.weights(windows)[rows], windows[rows]
    scales = Scales.of(windows, channels)
    terms = scales.terms(Inputs.of(windows.values, scales.medians))
    data = _Data(
        Terms(*(each.numpy().astype(float) for each in terms)),
        windows.targets / scales.mean,
        weights,
    )
    priors = dict(recipe.priors)
    # The matrices are so small that more threads would only wait for each other.
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        if recipe.validates_kappa:
            kappa = data.fit(priors)[0]["kappa"] * _trust_in_kappa(data, windows, priors)
            priors["kappa"] = Prior(kappa)
        return Physical(scales, *data.fit(priors))


def error_scale(estimate: Floats, truth: Floats, power: float) -> Floats:
    """A robust size for each hour's error, which grows as this power of the level."""
    shape = (estimate / estimate.mean() + 0.2) ** power
    scale: Floats = shape * (1.48 * np.median(np.abs(estimate - truth) / shape) + 1e-2)
    return scale


@dataclass(frozen=True)
class _Data:
    terms: Terms
    truth: Floats  # Over its mean.
    weights: Floats

    def rows(self, chosen: Tensor) -> "_Data":
        return _Data(self.terms.rows(chosen), self.truth[chosen], self.weights[chosen])

    def fit(self, priors: Mapping[str, Prior]) -> tuple[dict[str, float], float]:
        """The coefficients and the knee, by robust least squares held gently to the priors."""
        free = {name: prior for name, prior in priors.items() if prior.spread}
        expected, spread, low, high = np.array(list(free.values())).T
        root_weights = np.sqrt(self.weights / self.weights.mean())

        def named(values: Floats) -> dict[str, float]:
            fixed = {name: float(prior.expected) for name, prior in priors.items()}
            return fixed | dict(zip(free, values.tolist(), strict=True))

        def residuals(values: Floats, scale: Floats, knee: float) -> Floats:
            errors = (response(np, named(values), self.terms, knee) - self.truth) / scale
            softened = errors * np.sqrt(2 / (np.sqrt(1 + (errors / HUBER_WIDTH) ** 2) + 1))
            pull = PRIOR_WEIGHT * (values - expected) / spread
            return np.concatenate([softened * root_weights, pull])

        values, estimate = expected.clip(low + 1e-3, high - 1e-3), (self.truth.clip(0) + 1) / 2
        for _ in range(2):  # The errors' scale and the knee depend on the fit, and it on them.
            knee = float(np.quantile(dry_level(np, named(values), self.terms), KNEE_QUANTILE))
            arguments = error_scale(estimate, self.truth, power=0.25), knee
            values = least_squares(
                residuals, values, bounds=(low, high), ftol=1e-4, max_nfev=15, args=arguments
            ).x
            estimate = response(np, named(values), self.terms, knee)
        return named(values), knee


def _trust_in_kappa(data: _Data, windows: Windows, priors: Mapping[str, Prior]) -> float:
    """From 0 to 1: how clearly water uptake beats an additive term on later and on dirtier weeks.

    A dusty dry season passes for water uptake in a fit, and the model then reads low in damp smog.
    """
    gains = []
    for fitted, judged in (dirtiest_weeks(windows), later_weeks(windows, 0.6)):
        train, test = data.rows(fitted), data.rows(judged)
        fits = (train.fit({**priors, "kappa": kappa}) for kappa in (Prior(0), priors["kappa"]))
        without, with_it = (rmse(response(np, c, test.terms, k), test.truth) for c, k in fits)
        gains.append(np.log((without + 1e-6) / (with_it + 1e-6)))
    return float(expit((np.mean(gains) - KAPPA_MARGIN) / KAPPA_SOFTNESS))
