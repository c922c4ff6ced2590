"""Writing hourly tables as CSV."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tyndall_shared.files import replacing
from tyndall_shared.hours import TIME_FORMAT
from tyndall_shared.text import escape_formula
from tyndall_tables.provenance import Provenance

DECIMALS = 4


def with_provenance(table: pd.DataFrame) -> pd.DataFrame:
    """Add the columns from which reading the table again recovers its provenance."""
    provenance, table = Provenance.of(table), table.copy()
    seconds = pd.DatetimeIndex(table.index).as_unit("s").astype("int64").to_numpy()
    texts: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(table), "", object))
    for label in provenance.labels:
        rows = slice(*np.searchsorted(seconds, [label.start_s, label.end_s]))
        before = texts["flags"][rows] + " " if label.column == "flags" else ""
        texts[label.column][rows] = before + label.text
    if texts.keys() & {"sensor", "serial_number"}:
        table["sensor"], table["serial_number"] = texts["sensor"], texts["serial_number"]
    if "scale" in texts:
        table["scale"] = texts["scale"]
    if provenance.synthetic or "flags" in texts:
        own = table["flags"].fillna("") if "flags" in table else ""
        flags = own + " " + texts["flags"] + (" synthetic" if provenance.synthetic else "")
        table["flags"] = [" ".join(dict.fromkeys(each.split())) for each in flags]
    if provenance.reference_distance_km is not None:
        table["reference_distance_km"] = provenance.reference_distance_km
    if provenance.credits:
        table["credit"] = pd.Series(" | ".join(provenance.credits), table.index[:1])
    return table


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV with `time` first, whole or not at all."""
    times = pd.DatetimeIndex(table.index).tz_convert("UTC").tz_localize(None).as_unit("s")
    columns = {"time": pc.strftime(pa.array(times), TIME_FORMAT).to_pandas().array}
    for name, column in table.items():
        if pd.api.types.is_float_dtype(column):
            # Adding zero turns −0.0 into 0.0.
            column = column.astype(float).replace([np.inf, -np.inf], np.nan).round(DECIMALS) + 0.0
        elif not pd.api.types.is_numeric_dtype(column):
            column = column.map(lambda cell: escape_formula(str(cell)), na_action="ignore")
        columns[escape_formula(str(name))] = column.array
    with replacing(path) as scratch:
        pd.DataFrame(columns).to_csv(scratch, index=False, lineterminator="\n")
