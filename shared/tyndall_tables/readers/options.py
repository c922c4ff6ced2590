"""What a user can tell the reader about files that do not speak for themselves."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

from tyndall_shared.errors import TyndallError
from tyndall_shared.makes import make_of

Log = Callable[[str], None]
Stamp = Literal["start", "end"]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class ReadOptions:
    """None leaves the matter to the file. Each field but `role` is a command-line option."""

    column: str | None = None
    site: str | None = None
    timezone: str | None = None
    stamp: Stamp | None = None
    shift: float | None = None
    date_order: DateOrder | None = None
    unit: Literal["ug/m3", "mg/m3"] | None = None
    time_column: str | None = None
    temperature_column: str | None = None
    humidity_column: str | None = None
    temperature_unit: Literal["C", "F", "K"] | None = None
    missing: str | None = None
    valid: str | None = None
    decimal: Literal["point", "comma"] | None = None
    sheet: str | None = None
    encoding: str | None = None
    role: Literal["reference"] | None = None
    sensor: str | None = None  # The make, and any serial numbers: "sps30", "purpleair:A1,B2".
    humidity_unit: Literal["percent", "fraction"] | None = None

    @property
    def make(self) -> str | None:
        make = (self.sensor or "").partition(":")[0].strip()
        if self.sensor is not None and not make_of(make):
            raise TyndallError("--sensor needs the make first, as in sps30 or purpleair:A1,B2")
        return make or None

    @property
    def serial_numbers(self) -> list[str]:
        return [each for each in split_list((self.sensor or "").partition(":")[2]) if each]

    def flag(self, field: str) -> str:
        """The option that sets a field, such as `--timezone` or `--reference-timezone`."""
        return self.reworded(f"--{field.replace('_', '-')}")

    def reworded(self, message: str) -> str:
        """A message that names the sensor's options, with those of this role in their place."""
        names = "|".join(field.name.replace("_", "-") for field in fields(self))
        prefix = f"--{self.role}-" if self.role else "--"
        return re.sub(rf"(?<![\w-])--(?=(?:{names})\b)", prefix, message)


def split_list(option: str | None) -> list[str]:
    """The items of an option that joins them by commas."""
    return [item.strip() for item in option.split(",")] if option is not None else []
