"""PM2.5 at any place, from the sites' readings and a model of the network. Units: µg/m³, km.

A reading is the site's usual level, a factor that holds for weeks, times the hour's air. The two
are kriged apart: units differ mostly in the first, and weather moves the second.
"""

from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from tyndall_hub.interpolation.kriging import Neighbourhoods, weighted
from tyndall_shared.arrays import Doubles, Indices, median
from tyndall_shared.geography import points_km

# Added before a square root or a ratio, since noise does not vanish in clean air [µg/m³].
OFFSET = 3.0
# Blending with the hours before and after never moves a reading by more than this share.
MAX_SMOOTHING_CHANGE = 0.15
# What lies above this multiple of the neighbourhood's median and `OFFSET` is a local plume.
PLUME_FACTOR = 2.0
# How much of a spiky site's peak the estimate takes. The interval allows for all of it.
SPIKY_SHARE = 0.25
# One site that always reads apart makes the quantiles large, and the scatter beside it too. Their
# product would be absurd, so the scatter counts at most so many times.
MAX_SCATTERS = 2.0
# Sites closer than this count as one place when a plume is spread.
SAME_PLACE_KM = 0.05


class Sites(NamedTuple):
    """What `SpatialModel` says of each of some sites."""

    levels: Doubles
    nuggets_km: Doubles
    plume_shares: Doubles


class Targets(NamedTuple):
    """Points at which to estimate, and the usual level at each."""

    points: Doubles
    levels: Doubles


class SpatialModel(msgspec.Struct, frozen=True):
    """What was learned about a network. The long tuples have an entry for each site."""

    sites: tuple[int, ...]
    places: tuple[tuple[float, float], ...]
    # The logarithm of each site's mean over the network's, and its nugget when that is kriged.
    log_levels: tuple[float, ...]
    level_nuggets_km: tuple[float, ...]
    # For kriging the hour's air: each site's nugget, and that of an ordinary site.
    nuggets_km: tuple[float, ...]
    nugget_km: float
    # The weight of the hour before, and of the hour after.
    smoothing: float
    # The usual distance from a site to the neighbours that it is estimated from.
    reach_km: float
    # Sites that so often peak alone that the source is probably right beside them.
    spiky: tuple[int, ...] = ()
    # A left-out site's usual kriging variance, and its usual error in square roots.
    variance_km: float = 1.0
    noise: float = 1.0
    # The 5th and 95th percentiles of left-out sites' errors, as `Kriged.score` gives them.
    quantiles: tuple[float, float] = (-1.645, 1.645)

    def of_sites(self, sites: pd.Index, points: Doubles) -> Sites:
        """A site that came after the learning counts as an ordinary one."""
        row = pd.Index(self.sites).get_indexer(sites)
        levels, new = np.exp(np.take(self.log_levels, row)), row < 0
        if new.any():
            levels[new] = self.levels_at(points[new])
        nuggets = np.where(new, self.nugget_km, np.take(self.nuggets_km, row))
        return Sites(levels, nuggets, np.where(sites.isin(self.spiky), SPIKY_SHARE, 1))

    def targets(self, points: Doubles) -> Targets:
        return Targets(points, self.levels_at(points))

    def levels_at(self, targets: Doubles | None) -> Doubles:
        """The usual level at each target. With None, at each site as the others imply it."""
        sites = points_km(*np.transpose(self.places))
        around = Neighbourhoods(np.ones((1, len(sites)), bool), sites, targets)
        weights, _ = around.weights(np.array(self.level_nuggets_km))
        return np.exp(weighted(weights, around.gather(np.array([self.log_levels])))).ravel()


class Estimates(NamedTuple):
    """Each is [hour, target], and NaN where no site reports."""

    pm25: Doubles
    low: Doubles
    high: Doubles
    nearest_km: Doubles


class Kriged(NamedTuple):
    """Each is [hour, target]."""

    pm25: Doubles
    # How far the square roots of the nearby readings lie from the estimate's.
    scatter: Doubles
    variance_km: Doubles

    def error(self, model: SpatialModel, score: float) -> Doubles:
        """The error in square roots that has that score."""
        parts = min(abs(score), MAX_SCATTERS) * self.scatter, score * model.noise
        return np.asarray(np.sign(score) * np.hypot(*parts) * self._remoteness(model))

    def score(self, model: SpatialModel, errors: Doubles) -> Doubles:
        """Errors in square roots, as multiples of what the scatter and the distance imply."""
        squares = (errors / self._remoteness(model)) ** 2
        usual = squares / (self.scatter**2 + model.noise**2)
        large = (squares - (MAX_SCATTERS * self.scatter) ** 2) / model.noise**2
        return np.asarray(np.sign(errors) * np.sqrt(np.maximum(usual, large)))

    def _remoteness(self, model: SpatialModel) -> Doubles:
        return np.sqrt((self.variance_km + model.nugget_km) / model.variance_km)


def interpolate(
    model: SpatialModel,
    readings: pd.DataFrame,
    places: pd.DataFrame,
    targets: Targets,
    rows: Indices | slice = slice(None),
) -> Estimates:
    """Estimate those rows of `readings` [consecutive hour, site] at the targets.

    `places` has each site's `latitude` and `longitude`.
    """
    places = places.loc[readings.columns]
    points = points_km(places["latitude"], places["longitude"])
    sites = model.of_sites(readings.columns, points)
    values = smoothed(readings.to_numpy(float), model.smoothing, rows)
    around = Neighbourhoods(np.isfinite(values), points, targets.points)
    kriged = krige(around, values, sites, targets.levels)
    low, high = (
        (root(kriged.pm25) + kriged.error(model, score)).clip(min=0) ** 2 - OFFSET
        for score in model.quantiles
    )
    nearest_km = around.distance_km[..., 0]
    parts = kriged.pm25, low.clip(0, kriged.pm25), high.clip(kriged.pm25)
    pm25, low, high = (np.where(np.isinf(nearest_km), np.nan, each) for each in parts)
    return Estimates(pm25, low, high, nearest_km)


def krige(around: Neighbourhoods, values: Doubles, sites: Sites, target_levels: Doubles) -> Kriged:
    """`values` is [hour, site]."""
    weights, variance = around.weights(sites.nuggets_km)
    readings = around.gather(values)
    pm25 = weighted(weights, around.gather(values / sites.levels)).clip(min=0) * target_levels
    # Kriging with a nugget takes a plume for noise, and thins it out over the whole neighbourhood.
    # So it is put back by inverse distance, and reaches further the more sites see it.
    closeness = np.maximum(around.distance_km, SAME_PLACE_KM) ** -2.0
    closeness /= np.maximum(closeness.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    # Phased in above the threshold, so that the map does not jump there.
    excess = np.minimum(
        2 * (readings - plume_threshold(readings)[..., None]), readings - pm25[..., None]
    ).clip(min=0)
    in_plume = np.sign(excess) * around.gather(np.broadcast_to(sites.plume_shares, values.shape))
    pm25 += weighted(closeness, excess) * weighted(closeness, in_plume)
    gaps = root(readings) - root(pm25)[..., None]
    return Kriged(pm25, np.sqrt(weighted(closeness, gaps**2)), variance)


def plume_threshold(readings: Doubles) -> Doubles:
    """Of [hour, target, neighbour]: the level above which a reading is a local plume."""
    return PLUME_FACTOR * (median(readings, axis=-1) + OFFSET)


def smoothed(values: Doubles, weight: float, rows: Indices | slice) -> Doubles:
    """Those hours, blended with the ones on both sides. The newest has none, so it never lags."""
    hours = np.arange(len(values))[rows]
    before, now, after = (
        values.take(hours + step, axis=0, mode="clip").clip(min=0) for step in (-1, 0, 1)
    )
    inner = ((hours > 0) & (hours < len(values) - 1))[:, None]
    curvature = np.nan_to_num(before - 2 * now + after) * inner
    limit = MAX_SMOOTHING_CHANGE * now
    return np.asarray(now + np.clip(weight * curvature, -limit, limit))


def root(pm25: Doubles) -> Doubles:
    """The scale on which errors are about as large in clean air as in dirty."""
    return np.sqrt(pm25 + OFFSET)
