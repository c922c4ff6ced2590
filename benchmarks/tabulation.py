"""Results as Markdown tables, ready for the manual."""

import numpy as np
import pandas as pd


def geometric_mean(table: pd.DataFrame) -> pd.Series:
    return table.map(np.log).mean().map(np.exp)


def show(table: pd.DataFrame, corner: str, digits: int = 2) -> None:
    print(f"\n| {corner} | {' | '.join(map(str, table))} |\n|---|{'--:|' * table.shape[1]}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(_cell(value, digits) for value in row)} |")


def _cell(value: float | str, digits: int) -> str:
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) else f"{value:.{digits}f}"
