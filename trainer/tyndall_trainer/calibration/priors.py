"""What is known of each make before a co-location. `scripts/build_builtin.py` learns it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from tyndall_trainer.calibration.anchored import Coefficients
from tyndall_trainer.calibration.terms import TERMS

PRIORS_FILE = Path(__file__).with_name("priors.json")

Priors = Mapping[str, Coefficients]


class _Stored(msgspec.Struct):
    mean: dict[str, float]
    covariance: list[list[float]]


@cache
def shipped_priors() -> Priors:
    stored = msgspec.json.decode(PRIORS_FILE.read_bytes(), type=dict[str, _Stored])
    return {
        name: Coefficients(np.array([each.mean[term] for term in TERMS]), np.array(each.covariance))
        for name, each in stored.items()
    }


def encoded(priors: Priors) -> bytes:
    stored = {
        name: _Stored(
            dict(zip(TERMS, mean.round(5).tolist(), strict=True)), spread.round(7).tolist()
        )
        for name, (mean, spread) in priors.items()
    }
    return msgspec.json.encode(stored) + b"\n"
