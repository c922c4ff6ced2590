"""The fitted models that are formulas, written out for a report."""

from collections.abc import Mapping

from tyndall_trainer.calibration.anchored import Anchored
from tyndall_trainer.calibration.models import Mlr
from tyndall_trainer.calibration.results import Equation
from tyndall_trainer.calibration.terms import GAIN_TERMS, OFFSET_TERMS, TERMS


def equations(fitted: Mapping[str, object]) -> dict[str, Equation]:
    found = {}
    for name, model in sorted(fitted.items()):
        if isinstance(model, Anchored):
            lines = [
                "PM2.5 = max((1 + raw) · exp(G) + O, 0)",
                f"G = the sum of coefficient · term over {', '.join(GAIN_TERMS)}",
                f"O = the same over {', '.join(OFFSET_TERMS)}",
            ]
            values = model.coefficients.mean.tolist()
            found[name] = Equation(lines, dict(zip(TERMS, values, strict=True)))
        elif isinstance(model, Mlr):
            names = dict(zip("abc", model.weights, strict=True), d=model.intercept)
            found[name] = Equation(["PM2.5 = max(a·raw + b·T + c·RH + d, 0)"], names)
    return found
