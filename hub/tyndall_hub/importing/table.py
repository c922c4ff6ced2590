"""A CSV file's rows and cells, as people and spreadsheets save them."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TextIO

from tyndall_shared.errors import TyndallError

MAX_TITLE_LINES = 30
MAX_LINE_CHARACTERS = 2**20
MAX_TEXT_CHARACTERS = 200
MISSING = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null", "nodata", "no data"}

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


class CsvTable:
    """The header is the first line that has one of `key_names`. `key` is that column's place."""

    def __init__(self, file: TextIO, path: Path, key_names: Collection[str]) -> None:
        self.path, self.line = path, 0
        self._lines = self._read_lines(file)
        self._delimiter, self.header = self._find_header(key_names)
        self.names = [re.sub(r"[ -]", "_", name.lower().replace(".", "")) for name in self.header]
        self.key = min(self.names.index(name) for name in key_names if name in self.names)
        if twice := [name for name, count in Counter(self.header).items() if name and count > 1]:
            raise ValueError(f"the column {min(twice)!r} is there twice")
        self.number = lru_cache(maxsize=2**16)(self._number)

    def rows(self) -> Iterator[list[str]]:
        """Each is as wide as the header. Empty rows and repeats of the header are left out."""
        width = len(self.header)
        for row in csv.reader(self._lines, delimiter=self._delimiter, skipinitialspace=True):
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise ValueError(f"it has {len(row)} cells, and the header {width}")
                row = [*row, *[""] * width][:width]
            if "".join(row).strip() and row[self.key].strip().lower() != self.names[self.key]:
                yield row

    def _number(self, cell: str) -> float | None:
        written = cell.strip().replace("−", "-")
        if written.lower() in MISSING:
            return None
        if self._delimiter != "," or not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", written):
            written = written.replace(",", ".")
        try:
            if math.isfinite(number := float(written)):
                return number
        except ValueError:
            pass
        raise ValueError(f"{cell[:40]!r} is not a plain number: leave a missing value empty")

    def _read_lines(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(MAX_LINE_CHARACTERS):
            self.line += 1
            if len(line) == MAX_LINE_CHARACTERS:
                raise ValueError(f"it is over {MAX_LINE_CHARACTERS} characters long")
            yield line

    def _find_header(self, key_names: Collection[str]) -> tuple[str, list[str]]:
        for line in islice(self._lines, MAX_TITLE_LINES):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if len(cells) > 1 and any(cell.strip().lower() in key_names for cell in cells):
                    return delimiter, [text(cell) or "" for cell in cells]
        wanted = next(iter(key_names))
        raise TyndallError(f"{self.path} has no header with a column {wanted!r} beside others")


@contextmanager
def open_table(path: Path, key_names: Collection[str]) -> Iterator[CsvTable]:
    """Within the block, a ValueError becomes a message that names the file and the line."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        table = None
        try:
            yield (table := CsvTable(file, path, key_names))
        except UnicodeDecodeError:
            raise TyndallError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
        except (ValueError, csv.Error) as error:
            where = f"{path}, line {table.line}" if table else path
            raise TyndallError(f"{where}: {error}") from error


def text(cell: str) -> str | None:
    """A name as it was before the export guarded it."""
    cell = unicodedata.normalize("NFC", " ".join(cell.split()))
    if len(cell) > MAX_TEXT_CHARACTERS or "\0" in cell:
        raise ValueError(f"{cell[:40]!r} is not text of at most {MAX_TEXT_CHARACTERS} characters")
    return (cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell) or None


@lru_cache(maxsize=2**15)
def times(cell: str, zone: tzinfo | None) -> tuple[int, int]:
    """The Unix seconds that a cell can mean. They differ only in the hour that autumn repeats."""
    written = re.sub(r"\s*(UTC|GMT|Z)$", "Z", cell.strip().upper())
    written = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", written)
    written = re.sub(r"([ T])(\d:)", r"\g<1>0\2", written)
    try:
        if ":" not in written:  # A date alone would pass for its first hour.
            raise ValueError
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(f"the time {cell[:40]!r} is not like 2024-03-14T20:00:00Z") from None
    if moment.tzinfo is None:
        if zone is None:
            raise ValueError(
                f"the time {cell!r} does not say its zone: give --timezone, such as Europe/Rome, "
                "or UTC+1 for a clock that keeps no daylight saving"
            )
        moment = moment.replace(tzinfo=zone)
    first_s, second_s = (round(moment.replace(fold=fold).timestamp()) for fold in (0, 1))
    if first_s > second_s:
        raise ValueError(f"the clocks of {zone} skip {cell!r}: give a fixed zone, such as UTC+1")
    return first_s, second_s
