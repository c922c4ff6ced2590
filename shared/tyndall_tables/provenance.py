"""Where a table's values came from. It travels with the table, to model cards and reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tyndall_shared.makes import Scale

if TYPE_CHECKING:
    import pandas as pd

Data = TypeVar("Data", "pd.DataFrame", "pd.Series[float]")

_KEY = "provenance"


class Label(NamedTuple):
    """What a text column, such as `flags` or `serial_number`, holds through a run of hours."""

    column: str
    text: str
    start_s: int  # Unix seconds.
    end_s: int


@dataclass(frozen=True)
class Provenance:
    synthetic: bool = False
    make: str | None = None  # The sensor's, as `tyndall_shared.makes` spells it.
    product: str | None = None  # Like the make, but "sps30" and "sen5x" are kept apart.
    scale: Scale | None = None  # Which of its two outputs a Plantower's masses are.
    is_raw: bool = False  # Whether PM2.5 is known to be a sensor's own, with no correction.
    serial_numbers: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    # Sentences on what was read, by which clock, and what was dropped and why.
    notes: tuple[str, ...] = ()
    credits: tuple[str, ...] = ()  # What the data's providers ask to have shown.
    # Of a table with a `reference`, whose other fields are the sensor's.
    reference_files: tuple[str, ...] = ()
    reference_distance_km: float | None = None  # Known for a monitor that was fetched.
    utc_offset_hours: float | None = None  # Of local standard time, where a zone was given or read.
    labels: tuple[Label, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()  # Channels that were left unread in doubt, and why.

    def __deepcopy__(self, memo: object) -> "Provenance":
        return self  # pandas copies a table's attributes deeply at every operation.

    @staticmethod
    def of(table: "pd.DataFrame | pd.Series[float]") -> "Provenance":
        found = table.attrs.get(_KEY)
        return found if isinstance(found, Provenance) else Provenance()

    def attach(self, table: Data) -> Data:
        """Mark `table` with this, and return it."""
        table.attrs[_KEY] = self
        return table

    @staticmethod
    def merged(parts: Iterable["Provenance"]) -> "Provenance":
        """Of several tables together. A single fact, such as the make, is kept if no two differ."""
        parts = list(parts)

        def distinct(field: str) -> tuple[Any, ...]:
            return tuple(dict.fromkeys(each for part in parts for each in getattr(part, field)))

        def agreed(field: str) -> Any:
            values = {getattr(part, field) for part in parts} - {None}
            return values.pop() if len(values) == 1 else None

        return Provenance(
            synthetic=any(part.synthetic for part in parts),
            make=agreed("make"),
            product=agreed("product"),
            scale=agreed("scale"),
            is_raw=bool(agreed("is_raw")),
            serial_numbers=distinct("serial_numbers"),
            files=distinct("files"),
            notes=distinct("notes"),
            credits=distinct("credits"),
            reference_files=distinct("reference_files"),
            reference_distance_km=agreed("reference_distance_km"),
            utc_offset_hours=agreed("utc_offset_hours"),
            labels=distinct("labels"),
            skipped=distinct("skipped"),
        )
