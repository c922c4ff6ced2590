"""Lining up sensor units with their reference."""

from collections.abc import Sequence

import pandas as pd

from tyndall_shared.channels import CLIMATE
from tyndall_shared.errors import TyndallError
from tyndall_trainer.reading.alignment import Slip, find_slip, slips_by_month
from tyndall_trainer.reading.options import Say
from tyndall_trainer.reading.record import Record


def check_channels(unit: Sequence[Record]) -> None:
    """A calibration must not go without a channel that the files seem to have."""
    for channel in (*CLIMATE, "reference"):
        if not any(channel in record.samples for record in unit):
            for record in unit:
                if doubt := record.doubts.get(channel):
                    without = f", or do without it by --{channel}-column none" * (
                        channel in CLIMATE
                    )
                    raise TyndallError(f"{record.name}: {doubt}{without}")


def paired(name: str, sensor: pd.DataFrame, reference: "pd.Series[float]") -> pd.DataFrame:
    measured, reference = sensor["pm25"].dropna().index, reference.dropna()
    if measured.intersection(reference.index).empty:
        sensed, referred = (
            f"{hours[0]:%Y-%m-%d} to {hours[-1]:%Y-%m-%d}" for hours in (measured, reference.index)
        )
        raise TyndallError(
            f"{name} ({sensed}) and the reference ({referred}) have no hour in common"
        )
    table = sensor.assign(reference=reference)
    if reference.attrs.get("synthetic"):
        table.attrs["synthetic"] = True
    return table


def compare_clocks(
    name: str, table: pd.DataFrame, clocks: str | None, shifted_h: float, *, insist: bool, say: Say
) -> None:
    """`clocks` tells how the two were read, if the reference has files of its own."""
    slip = find_slip(table)
    if slip and not insist:
        raise TyndallError(
            f"{name}: {slip}; {_remedy(slip, clocks, shifted_h)}, or --insist to carry on"
        )
    pairs = len(table[["pm25", "reference"]].dropna())
    verdict = f"{slip}, but you insist" if slip else "no clear slip between the clocks"
    say(f"{name}: {pairs:,} hours beside the reference; {verdict}")
    if not slip and (months := slips_by_month(table)):
        shifts = ", ".join(f"{month} ({each.hours:+} h)" for month, each in months.items())
        say(
            f"  note: the reference's times seem shifted in {shifts}; if one clock keeps daylight "
            "saving or was set anew, correct that or leave those months out"
        )


def _remedy(slip: Slip, clocks: str | None, shifted_h: float) -> str:
    shift = f"give --reference-shift {shifted_h - slip.hours:+g}"
    if clocks is None:
        return f"convert them anew with the right --timezone and --stamp, or {shift}"
    return (
        f"correct --reference-timezone and --reference-stamp, or --timezone and --stamp "
        f"({clocks}), or {shift}"
    )
