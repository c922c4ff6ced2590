"""A floor under every model, so that smoke far beyond its training never reads as good air."""

from dataclasses import dataclass

import numpy as np

from tyndall_trainer.calibration.air import Air, typical_air
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.windows import Floats, Windows

# Real sensors have dry spikes of three or four hours that no monitor sees.
LASTING_HOURS = 6
DRY_BELOW_HUMIDITY = 65.0  # [%]
# Optical sensors overread smoke by up to about two, and a floor should err low.
GAIN_SHARE, GAIN_LIMITS = 0.7, (0.4, 1.0)


def _lasting_dry_pm25(air: Air) -> Tensor:
    """The raw level that neither fog nor a passing spike explains [µg/m³]."""
    dry = air.pm25 * tf.sigmoid((DRY_BELOW_HUMIDITY - air.humidity) / 5)
    # With no humidity to tell smoke from fog, only what lasted all day counts.
    all_day = tf.reduce_min(air.pm25, axis=1, keepdims=True)
    measured = air.known[..., 2]
    levels = measured * dry + (1 - measured) * all_day
    return tf.reduce_min(levels[:, -LASTING_HOURS:], axis=1)


@dataclass(frozen=True)
class SmokeFloor:
    """Zero up to the highest lasting dry level of training, proportional from twice that."""

    typical: Floats
    onset: float  # Raw [µg/m³].
    gain: float

    @classmethod
    def fit(cls, windows: Windows) -> "SmokeFloor":
        typical, raw = typical_air(windows), windows.values[:, -1, 0]
        lasting = _lasting_dry_pm25(Air.of(windows.values, typical)).numpy()
        dirtiest = lasting >= np.quantile(lasting, 0.95)
        ratio = np.median(windows.targets[dirtiest] / raw[dirtiest].clip(1))
        # At an always humid site nothing is dry, and ordinary levels are still no emergency.
        onset = max(np.quantile(lasting, 0.999), np.quantile(raw, 0.75), 1)
        return cls(typical, float(onset), float(np.clip(GAIN_SHARE * ratio, *GAIN_LIMITS)))

    def __call__(self, window: Tensor) -> Tensor:
        lasting = _lasting_dry_pm25(Air.of(window, self.typical[: window.shape[-1]]))
        return self.gain * tf.minimum(lasting, 2 * tf.nn.relu(lasting - self.onset))
