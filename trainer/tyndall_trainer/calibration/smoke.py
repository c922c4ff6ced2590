"""What keeps a model that has learned to ignore fog from ignoring a fire."""

from dataclasses import dataclass

import numpy as np

from tyndall_tables.windows import Windows
from tyndall_trainer.calibration.colocation import CORE
from tyndall_trainer.calibration.inputs import Inputs
from tyndall_trainer.calibration.physical import growth_factor
from tyndall_trainer.learning.backend import Tensor, tf

# Real sensors have dry spikes of three or four hours that no monitor sees.
LASTING_HOURS = 6
DRY_BELOW_HUMIDITY = 65.0  # [%]
SMOKE_KAPPA = 0.1  # Smoke takes up little water.
GAIN_LIMITS = (0.55, 1.3)  # Optical sensors overread smoke by up to about two.
FLOOR_SHARE = 0.7  # A floor should err low.

# Each pair is where a condition begins to hold, and where it holds in full.
SUPPRESSED_RATIOS = (1.4, 1.6)  # What smoke would mean, over the value given.
HARMFUL_LEVELS = (35.0, 55.0)  # [µg/m³]
FOG_HUMIDITIES = (70.0, 80.0)  # [%]
FOG_COARSENESS = (0.07, 0.14)  # How far PM1 over PM2.5 lies below its median [ln].


def _ramp(values: Tensor, limits: tuple[float, float]) -> Tensor:
    return tf.clip_by_value((values - limits[0]) / (limits[1] - limits[0]), 0.0, 1.0)


def _lasting_dry_pm25(inputs: Inputs) -> Tensor:
    """The raw level that neither fog nor a passing spike explains [µg/m³]."""
    dry = inputs.pm25 * tf.sigmoid((DRY_BELOW_HUMIDITY - inputs.humidity) / 5)
    # With no humidity to tell smoke from fog, only what lasted all day counts.
    all_day = tf.reduce_min(inputs.pm25, axis=1, keepdims=True)
    levels = inputs.humidity_known * dry + (1 - inputs.humidity_known) * all_day
    old_enough = tf.reduce_max(inputs.pm25_known[:, : 1 - LASTING_HOURS], axis=1)
    return old_enough * tf.reduce_min(levels[:, -LASTING_HOURS:], axis=1)


@dataclass(frozen=True)
class SmokeGuard:
    onset: float  # The highest lasting dry level of training, raw [µg/m³].
    gain: float  # The reference over the raw value, in the dirtiest dry hours.
    usual_pm1_ratio: float | None  # [ln]

    @classmethod
    def fit(cls, windows: Windows, inputs: Inputs, channels: tuple[str, ...]) -> "SmokeGuard":
        raw, lasting = inputs.pm25[:, -1].numpy(), _lasting_dry_pm25(inputs).numpy()
        dirtiest = lasting >= np.quantile(lasting, 0.95)
        gain = np.median(windows.targets[dirtiest] / raw[dirtiest].clip(1))
        # At an always humid site nothing is dry, and ordinary levels are still no emergency.
        onset = max(np.quantile(lasting, 0.999), np.quantile(raw, 0.75), 1)
        ratio = float(np.median(inputs.size_ratios[0][:, -1])) if "pm1" in channels else None
        return cls(float(onset), float(np.clip(gain, *GAIN_LIMITS)), ratio)

    def floor(self, inputs: Inputs) -> Tensor:
        """The least value to give: zero up to the onset, and proportional from twice that."""
        lasting = _lasting_dry_pm25(inputs)
        return FLOOR_SHARE * self.gain * tf.minimum(lasting, 2 * tf.nn.relu(lasting - self.onset))

    def top(self, estimate: Tensor, inputs: Inputs) -> Tensor:
        """The least top for the interval: what a spike that was held down would mean as smoke."""
        humidity = (inputs.humidity * inputs.humidity_known)[:, -1]
        smoke = self.gain * inputs.pm25[:, -1] / growth_factor(humidity, SMOKE_KAPPA)
        possible = _ramp(smoke / (estimate + 0.1), SUPPRESSED_RATIOS) * _ramp(smoke, HARMFUL_LEVELS)
        if self.usual_pm1_ratio is not None:
            # Smoke is fine, so clearly coarse particles in humid air are fog.
            coarseness = self.usual_pm1_ratio - inputs.size_ratios[0][:, -1]
            measured = inputs.known[:, -1, len(CORE)]  # PM1 is the first of the sizes.
            fog = _ramp(coarseness, FOG_COARSENESS) * _ramp(humidity, FOG_HUMIDITIES)
            possible *= 1 - measured * fog
        return possible * smoke
