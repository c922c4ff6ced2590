"""Each site's usual level, and the weight that it gets when the levels are interpolated.

A level far from all those around it more likely comes from the sensor's gain than from the air,
so it gets a large nugget, and with it little weight.
"""

import numpy as np

from tyndall_hub.geography import compact_groups
from tyndall_hub.interpolation.kriging import NUGGETS, TINY
from tyndall_shared.arrays import Doubles, Indices, Mask, median
from tyndall_shared.geography import distances_km

# Of the Student's t distribution that the units' own departures are taken to follow.
DEGREES_OF_FREEDOM = 4
REWEIGHTINGS = 6
# A larger network is fitted in groups of nearby sites, so that the work grows only in step with it.
MAX_GROUP = 128
BATCH_HOURS = 168


def log_levels_of(values: Doubles, hours: Indices) -> Doubles:
    """From those rows of [hour, site]: each site's mean over that of the network's median."""
    own, network = np.zeros((2, values.shape[1]))
    for rows in np.array_split(hours, -(-len(hours) // BATCH_HOURS)):
        some = values[rows].clip(min=0) + 1
        own += np.nansum(some, axis=0)
        network += median(some, axis=1) @ np.isfinite(some)
    return np.asarray(np.log(own / network))


def level_nuggets(
    points: Doubles, log_levels: Doubles, unit_km: Doubles, reference: Mask
) -> Doubles:
    """The sites' nuggets for each share of `unit_km` in `NUGGETS`, averaged by likelihood.

    A site far from the levels around it gets a larger one, unless it is a reference monitor.
    """
    nuggets = np.empty(len(points))
    for rows in compact_groups(points, MAX_GROUP):
        between = distances_km(points[rows], points[rows])
        fits = [
            _fit(between, log_levels[rows], share * unit_km[rows], reference[rows])
            for share in NUGGETS
        ]
        candidates, likelihoods = (np.array(each) for each in zip(*fits, strict=True))
        odds = np.exp(likelihoods - likelihoods.max())
        nuggets[rows] = np.exp(np.average(np.log(candidates), axis=0, weights=odds))
    return nuggets


def _fit(
    between_km: Doubles, log_levels: Doubles, nuggets: Doubles, reference: Mask
) -> tuple[Doubles, float]:
    """The nuggets as expectation-maximisation widens them, and the restricted log-likelihood."""
    count = len(nuggets)
    system = np.ones((count + 1, count + 1))
    system[count, count] = 0
    trust = np.ones(count)
    for _ in range(REWEIGHTINGS):
        widened = nuggets / trust
        prior = DEGREES_OF_FREEDOM * (np.log(trust) - trust).sum()
        system[:count, :count] = np.diag(widened) - between_km
        precision = np.linalg.inv(system)[:count, :count]
        scale = max(float(log_levels @ precision @ log_levels) / (count - 1), TINY)
        departures = widened * (precision @ log_levels)
        squares = departures**2 / scale + widened - widened**2 * np.diag(precision)
        trust = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + squares / nuggets)
        trust[reference] = 1
    deviance = (count - 1) * np.log(scale) + np.linalg.slogdet(system).logabsdet
    return widened, float(prior - deviance) / 2
