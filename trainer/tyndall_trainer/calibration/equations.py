"""The fitted `mlr` and `physical` models, written out in physical units for a report."""

import math
from collections.abc import Iterable

from tyndall_trainer.calibration import physical
from tyndall_trainer.calibration.colocation import CORE
from tyndall_trainer.calibration.paper import Mlr
from tyndall_trainer.calibration.physical import Physical
from tyndall_trainer.calibration.results import Equation

SYMBOLS = {"temperature": "T", "pm1": "r1", "pm10": "r10"}  # Of what the gain depends on.


def equations(fitted: Iterable[object]) -> dict[str, Equation]:
    found = {}
    for model in fitted:
        base = getattr(model, "base", model)
        if isinstance(base, Physical):
            found["physical"] = _physical(base)
        elif isinstance(base, Mlr):
            names = dict(zip("abc", base.weights.tolist(), strict=True), d=base.intercept)
            found["mlr"] = Equation(["PM2.5 = max(a·raw + b·T + c·RH + d, 0)"], names)
    return dict(sorted(found.items()))


def _physical(model: Physical) -> Equation:
    c, scales = model.coefficients, model.scales
    centres = dict(zip(physical.CONDITIONS, scales.scaler.centre.tolist(), strict=True))
    spreads = dict(zip(physical.CONDITIONS, scales.scaler.spread.tolist(), strict=True))
    median = math.exp(scales.medians[CORE.index("pm25")])
    slopes = {
        name: c[f"{name}_gain"] / spreads[name] for name in SYMBOLS if name in scales.channels
    }
    log_gain = c["log_gain"] - sum(slope * centres[name] for name, slope in slopes.items())
    per_percent = scales.mean * c["humidity_offset"] / spreads["humidity"]
    per_degree = scales.mean * c["temperature_offset"] / spreads["temperature"]
    usual_weather = per_degree * centres["temperature"] + per_percent * centres["humidity"]
    sensitivities = {SYMBOLS[name]: slope for name, slope in slopes.items()}
    coefficients = {
        "κ": c["kappa"],
        "damping": c["damping"],
        "lag": c["lag"],
        "gain": scales.mean * math.exp(log_gain) / median,
        **{f"s_{name}": each for name, each in sensitivities.items()},
        "a": per_degree,
        "b": per_percent,
        "c": scales.mean * c["offset"] - usual_weather,
        "d": scales.mean * max(c["offset"], 0) / (model.knee * median),
        "knee": model.knee * median,
    }
    exponent = " + ".join(f"s_{name}·{name}" for name in sensitivities)
    if "pm1" in scales.channels:
        exponent += " − fog·coarseness"
        coefficients["fog"] = c["fog"]
    lines = [
        "dry = (1 + raw) / (1 + κ/1.65 · RH/(100 − RH)) · exp(−damping·spike)",
        f"x = max((1 − lag)·dry + lag·(dry an hour ago), {physical.MIN_NEWEST_SHARE}·dry)",
        f"PM2.5 = gain·exp({exponent})·x + a·T + b·RH + c + d·max(x − knee, 0)",
    ]
    return Equation(lines, coefficients)
