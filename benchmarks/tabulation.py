"""Results as Markdown tables, ready for the manual."""

import numpy as np
import pandas as pd


def geometric_mean(table: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(table).mean())


def show(table: pd.DataFrame, corner: str, digits: int = 2) -> None:
    print(f"\n| {corner} | {' | '.join(map(str, table))} |\n|---|{'--:|' * table.shape[1]}")
    for name, row in table.iterrows():
        cells = ("" if pd.isna(value) else f"{value:.{digits}f}" for value in row)
        print(f"| {name} | {' | '.join(cells)} |")
