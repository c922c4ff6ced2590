"""A `[[report]]` table."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from tyndall_shared.settings import Section

Frequency = Literal["week", "month", "quarter", "year"]


class ReportSettings(Section, frozen=True):
    every: Frequency = "quarter"
    # Apprise URLs, one on each line.
    notify_file: Path | None = None
    # Each report gets a folder in this one.
    out: Path | None = None
    # After the period's end, for late hours and corrections.
    wait_days: Annotated[int, Meta(ge=0, le=90)] = 3
    operator: bool = False
    reasons: bool = False

    def __post_init__(self) -> None:
        if not (self.notify_file or self.out):
            raise ValueError("a report needs notify_file, out or both")
