"""Periods, and which times are believed."""

from typing import NamedTuple

from tyndall_shared.hours import HOUR_S

# No hour from outside these years is believed: 1990 to 2099.
PLAUSIBLE_TIMES_S = range(631_152_000, 4_102_444_800)
# Nor is a real hour that starts further ahead of the hub's clock than this.
MAX_AHEAD_S = 24 * HOUR_S
# The end of a period that has none.
END_OF_TIME_S = 2**40


class Period(NamedTuple):
    """Some time of one node, which includes its start but not its end [Unix s]."""

    node: int
    start_s: int
    end_s: int
