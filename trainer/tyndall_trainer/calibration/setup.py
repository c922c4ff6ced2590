"""What was measured, where and with what."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from tyndall_shared.errors import TyndallError
from tyndall_tables.provenance import Provenance

MAX_DISTANCE_KM = 50


@dataclass(frozen=True)
class Setup:
    units: dict[str, Provenance]
    place: str | None = None
    monitor: str | None = None
    distance_km: float | None = None  # From the sensors to the monitor, if it stood elsewhere.
    utc_offset_hours: float | None = None  # Of local standard time.
    set_aside: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        tables: Mapping[str, pd.DataFrame],
        place: str | None = None,
        monitor: str | None = None,
        distance_km: float | None = None,
        utc_offset_hours: float | None = None,
    ) -> "Setup":
        """What the user does not state is taken from the tables."""
        units = {name: Provenance.of(table) for name, table in tables.items()}
        merged = Provenance.merged(units.values())
        distance_km = merged.reference_distance_km if distance_km is None else distance_km
        offset = merged.utc_offset_hours if utc_offset_hours is None else utc_offset_hours
        if distance_km is not None and not 0 <= distance_km <= MAX_DISTANCE_KM:
            raise TyndallError(
                f"a monitor {distance_km:g} km away cannot be used: "
                f"the distance must be from 0 to {MAX_DISTANCE_KM} km"
            )
        if offset is not None and not -12 <= offset <= 14:
            raise TyndallError(f"the UTC offset must be from -12 to 14 hours, not {offset:g}")
        return cls(units, place, monitor, distance_km or None, offset)

    @property
    def sensors(self) -> Provenance:
        return Provenance.merged(self.units.values())

    @property
    def makes(self) -> list[str]:
        return sorted({unit.make for unit in self.units.values() if unit.make})
