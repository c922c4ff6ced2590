"""The names that users choose from. Nothing heavy is imported, so that help stays instant."""

from enum import StrEnum


class Cell(StrEnum):
    ELMAN = "elman"
    GRU = "gru"
    LSTM = "lstm"


class Optimizer(StrEnum):
    ADAM = "adam"
    ADAMAX = "adamax"


# The level whose exceedance is forecast: the US 24-hour standard for PM2.5 [µg/m³].
DEFAULT_LEVEL = 35.0
