"""Comparing the clocks of a sensor and its reference."""

import pandas as pd


def check_clocks(table: pd.DataFrame) -> None:
    """Not compared yet."""
