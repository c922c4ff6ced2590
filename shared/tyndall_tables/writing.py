"""Writing hourly tables as CSV."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tyndall_shared.files import replacing
from tyndall_shared.hours import TIME_FORMAT
from tyndall_shared.text import escape_formula
from tyndall_tables.provenance import Provenance

DECIMALS = 4
PIECE_CELLS = 4_000_000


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
    header = _quoted(pa.array(["time", *(escape_formula(str(name)) for name in table.columns)]))
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(",".join(header.to_pylist()).encode() + b"\n")
        for start in range(0, len(table), rows := max(1, PIECE_CELLS // (table.shape[1] + 1))):
            stamps = pc.strftime(pa.array(times[start : start + rows]), TIME_FORMAT)
            cells = (_cells(column) for _, column in table.iloc[start : start + rows].items())
            lines = pc.binary_join_element_wise(stamps, *cells, ",", null_handling="replace")
            file.write("\n".join(lines.to_pylist()).encode() + b"\n")


def _cells(column: "pd.Series[Any]") -> pa.Array:
    """Each distinct value is spelt once, and rounded ones are few."""
    if pd.api.types.is_float_dtype(column):
        # Adding zero turns −0.0 into 0.0.
        values = column.to_numpy(float, na_value=np.nan).round(DECIMALS) + 0.0
        column = pd.Series(np.where(np.isfinite(values), values, np.nan))
    which, distinct = column.factorize()
    if pd.api.types.is_float_dtype(column):  # JSON's encoder is ten times as fast as `str`.
        numbers = msgspec.json.encode(distinct.tolist())[1:-1].decode()
        texts = pc.split_pattern(pa.array([numbers]), ",").flatten()
    else:
        spell = str if pd.api.types.is_numeric_dtype(column) else lambda c: escape_formula(str(c))
        texts = _quoted(pa.array(map(spell, distinct), pa.string()))
    return texts.take(pa.array(which, mask=which < 0))


def _quoted(texts: pa.Array) -> pa.Array:
    inside = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, '[",\r\n]'), inside, texts)
