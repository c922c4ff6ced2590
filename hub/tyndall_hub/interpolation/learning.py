"""Learning a model of a network from its own record, by leaving each site out in turn."""

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace

from tyndall_hub.geography import nearest
from tyndall_hub.interpolation.field import (
    Kriged,
    SpatialModel,
    krige,
    plume_threshold,
    root,
    smoothed,
)
from tyndall_hub.interpolation.kriging import NEIGHBOURS, NUGGETS, TINY, Neighbourhoods, weighted
from tyndall_hub.interpolation.levels import level_nuggets, log_levels_of
from tyndall_shared.arrays import Doubles, Indices, Mask, median
from tyndall_shared.geography import points_km

MIN_SITES = 3
SMOOTHINGS = (0.0, 0.1, 0.2)
MIN_REACH_KM = 0.1
# Hours are sampled until there are about this many readings to leave out, or `MIN_HOURS`.
SAMPLE_READINGS = 8000
MIN_HOURS = 24
# A site counts for less once its squared error is this many times the expected one.
NOISY = 2.0
# A site is spiky if, in a share of its hours between these, it has a plume that its two nearest
# lack. With fewer it is an event, and with more a steady source.
SPIKY = (0.1, 0.5)
# A plume does not count if the site reads so many times its neighbours some hours before and after.
LASTING_FACTOR, LASTING_HOURS = 1.5, 5


class Accuracy(msgspec.Struct, frozen=True):
    """Of estimating each site from the others, in a sample of hours [µg/m³]."""

    rmse: float
    mae: float
    # The share of readings inside 90 % intervals that were sized on the other half of the sites.
    coverage: float
    mean: float
    sites: int
    hours: int


def learn(readings: pd.DataFrame, sites: pd.DataFrame) -> tuple[SpatialModel, Accuracy] | None:
    """None if no hour of `readings` [consecutive hour, site] has enough sites.

    `sites` has `latitude`, `longitude` and, if known, `uncertainty`: the width of a site's own
    interval over its value, which is 0 for a reference monitor.
    """
    seen = readings.notna().to_numpy()
    usable = np.flatnonzero(seen.sum(axis=1) >= MIN_SITES)
    if not usable.size:
        return None
    readings = readings.take(np.flatnonzero(seen[usable].any(axis=0)), axis=1)
    sites = sites.reindex(index=readings.columns, columns=["latitude", "longitude", "uncertainty"])
    points, values = points_km(sites["latitude"], sites["longitude"]), readings.to_numpy(float)

    _, distances = nearest(points, points, NEIGHBOURS, skip=np.arange(len(points)))
    reach_km = max(float(np.median(distances[np.isfinite(distances)])), MIN_REACH_KM)
    relative = _relative_nuggets(sites["uncertainty"].to_numpy(float))
    log_levels = log_levels_of(values, usable)
    reference = sites["uncertainty"].to_numpy() == 0
    for_levels = level_nuggets(points, log_levels, reach_km * relative, reference)
    model = SpatialModel(
        sites=tuple(int(key) for key in readings.columns),
        places=tuple(zip(sites["latitude"].tolist(), sites["longitude"].tolist(), strict=True)),
        log_levels=tuple(log_levels.tolist()),
        level_nuggets_km=tuple(for_levels.tolist()),
        nuggets_km=tuple(relative.tolist()),
        nugget_km=1.0,
        smoothing=0.0,
        reach_km=reach_km,
    )
    trial = _LeaveOneOut(model, values, usable, points)
    return trial.with_intervals(trial.with_spiky_sites(trial.with_nuggets(model, relative)))


def _relative_nuggets(uncertainty: Doubles) -> Doubles:
    """Each site's nugget over an ordinary one's.

    A nugget has two causes: air that varies over a few metres, and the instrument's error. They
    are taken as equal at an ordinary site, and the second grows with the stated uncertainty.
    """
    stated = uncertainty[uncertainty > 0]
    ratio = uncertainty / (np.median(stated) if len(stated) else 1)
    return np.asarray(0.5 + 0.5 * np.nan_to_num(ratio, nan=1).clip(max=4) ** 2)


class _LeaveOneOut:
    """Every site estimated from the others, in a sample of the hours."""

    def __init__(
        self, model: SpatialModel, values: Doubles, usable: Indices, points: Doubles
    ) -> None:
        count = min(max(SAMPLE_READINGS // len(points), MIN_HOURS), len(usable))
        # At random, since even steps could keep hitting one time of day.
        self._hours = np.random.default_rng(0).choice(usable, count, replace=False)
        self._values, self._truth = values, values[self._hours].clip(min=0)
        self._around = Neighbourhoods(np.isfinite(self._truth), points)
        self._levels, self._points = np.exp(model.log_levels), points

    def with_nuggets(self, model: SpatialModel, relative: Doubles) -> SpatialModel:
        """The nugget and smoothing that predict the hour's air best, and more for noisy sites."""
        truth = root(self._truth / self._levels)
        air = {each: root(self._blended(each) / self._levels) for each in SMOOTHINGS}
        results = []
        for nugget in model.reach_km * np.array(NUGGETS):
            weights, variance = self._around.weights(nugget * relative)
            for smoothing in SMOOTHINGS:
                squares = (truth - weighted(weights, self._around.gather(air[smoothing]))) ** 2
                results.append((np.nanmean(squares), nugget, smoothing, squares, variance))
        _, nugget, smoothing, squares, variance = min(results, key=lambda result: result[0])
        observed = pd.DataFrame(squares).mean().to_numpy()
        expected = pd.DataFrame(variance).where(np.isfinite(squares)).mean().to_numpy() + nugget
        scale = max(np.nanmedian(observed / expected), TINY)
        excess = np.nan_to_num(observed / scale - NOISY * expected).clip(min=0)
        nuggets = tuple((nugget * relative + excess).tolist())
        return replace(model, nuggets_km=nuggets, nugget_km=float(nugget), smoothing=smoothing)

    def with_spiky_sites(self, model: SpatialModel) -> SpatialModel:
        nearby = self._around.gather(self._truth)
        threshold = plume_threshold(nearby)
        alone = (self._truth > threshold) & ~(nearby[..., :2] > threshold[..., None]).any(axis=-1)
        spikes = alone & ~(self._is_raised(-LASTING_HOURS) & self._is_raised(LASTING_HOURS))
        share = spikes.sum(axis=0) / np.isfinite(self._truth).sum(axis=0).clip(min=1)
        spiky = (share > SPIKY[0]) & (share < SPIKY[1])
        return replace(model, spiky=tuple(np.compress(spiky, model.sites).tolist()))

    def with_intervals(self, model: SpatialModel) -> tuple[SpatialModel, Accuracy]:
        kriged, seen = self._left_out(model), np.isfinite(self._truth)
        errors = root(self._truth) - root(kriged.pm25)
        model = replace(
            model,
            variance_km=float(np.median(kriged.variance_km[seen])) + model.nugget_km,
            noise=max(float(np.median(np.abs(errors[seen]))), TINY),
        )
        scores = kriged.score(model, errors)
        low, high = _quantiles(scores[seen])
        misses = (kriged.pm25 - self._truth)[seen]
        accuracy = Accuracy(
            rmse=float(np.sqrt(np.mean(misses**2))),
            mae=float(np.mean(np.abs(misses))),
            coverage=_coverage(scores[:, seen.any(axis=0)]),
            mean=float(np.mean(self._truth[seen])),
            sites=int(seen.any(axis=0).sum()),
            hours=len(self._hours),
        )
        return replace(model, quantiles=(low, high)), accuracy

    def _is_raised(self, hours_later: int) -> Mask:
        values = self._values.take(self._hours + hours_later, axis=0, mode="clip")
        return np.asarray(values > LASTING_FACTOR * median(self._around.gather(values), axis=-1))

    def _left_out(self, model: SpatialModel) -> Kriged:
        sites = model.of_sites(pd.Index(model.sites), self._points)
        blended, implied = self._blended(model.smoothing), model.levels_at(None)
        parts = [
            krige(Neighbourhoods(np.isfinite(some), self._points), some, sites, implied)
            # A few hours at a time in a large network, which bounds the memory.
            for some in np.array_split(
                blended, min(blended.size // SAMPLE_READINGS + 1, len(blended))
            )
        ]
        return Kriged(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def _blended(self, smoothing: float) -> Doubles:
        return smoothed(self._values, smoothing, self._hours)


def _quantiles(scores: Doubles) -> tuple[float, float]:
    low, high = np.quantile(scores, [0.05, 0.95])
    return min(float(low), 0), max(float(high), 0)


def _coverage(scores: Doubles) -> float:
    """Of [hour, site]. Judged on the sites that sized them, intervals would always hold 90 %."""
    halves = [half[np.isfinite(half)] for half in (scores[:, 0::2], scores[:, 1::2])]
    inside = [
        (low <= half) & (half <= high)
        for half, (low, high) in zip(halves, map(_quantiles, reversed(halves)), strict=True)
    ]
    return float(np.concatenate(inside).mean())
