"""Excel workbooks."""

import io
import re
import zipfile
from dataclasses import replace
from datetime import datetime, time, timedelta

from python_calamine import CalamineWorkbook

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.formatting import listed, quoted
from tyndall_tables.readers.load.files import ZIP
from tyndall_tables.readers.load.header import HeaderFinder, find_header
from tyndall_tables.readers.load.raw_table import NO_TABLE, SAMPLE_ROWS, RawTable, in_memory
from tyndall_tables.readers.names import channel_in
from tyndall_tables.readers.options import ReadOptions

MAX_WORKBOOK_BYTES = 2**29
MAX_SHEET_CELLS = 10_000_000


def load_workbook(
    content: bytes, options: ReadOptions, find: HeaderFinder = find_header
) -> RawTable:
    if content.startswith(ZIP):
        _check_workbook(zipfile.ZipFile(io.BytesIO(content)))
    book, tables = CalamineWorkbook.from_filelike(io.BytesIO(content)), {}
    if options.sheet not in (None, *book.sheet_names):
        raise TyndallError(f"no sheet {quoted(options.sheet)}; it has {listed(book.sheet_names)}")
    for name in [options.sheet] if options.sheet else book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = [list(map(_cell_text, row)) for row in sheet.iter_rows()] if sheet.height else []
        if found := find(rows[:SAMPLE_ROWS]):
            header, start = found
            tables[name] = in_memory(replace(header, notes=(*header.notes, name)), rows[start:])
    fitting = [
        name
        for name, table in tables.items()
        if options.column in table.header.names
        or "pm25" in map(channel_in, (*table.header.written, *table.header.notes))
    ] or list(tables)
    if not fitting:
        raise TyndallError(NO_TABLE)
    if len(fitting) > 1:
        raise TyndallError(f"several sheets hold a table: {listed(fitting)}; choose with --sheet")
    return tables[fitting[0]]


def _check_workbook(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():  # Other kinds cannot be measured beforehand.
        raise TyndallError("it is no .xlsx or .xls workbook; save it as one, or as CSV")
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        limit = f"{MAX_WORKBOOK_BYTES >> 20} MiB"
        raise TyndallError(f"it unpacks to more than the limit of {limit}; save it as CSV")
    # A sheet is loaded as a full rectangle, so one stray cell far out would take gigabytes.
    filled = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
    for name in filter(re.compile(r".*worksheets/.*\.xml$").match, archive.namelist()):
        rows, letters = 0, {b"A"}
        for cell in filled.finditer(archive.read(name)):
            letters.add(cell[1])
            rows = max(rows, int(cell[2]))
        last = max(letters, key=lambda each: (len(each), each))
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
        if rows * columns > MAX_SHEET_CELLS:
            limit = f"{MAX_SHEET_CELLS:,} cells"
            raise TyndallError(f"a sheet spans more than the limit of {limit}; save it as CSV")


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.year <= 1900:  # How 24:00 is stored.
        return "24:00:00" if cell.time() == time() else str(cell.time())
    if isinstance(cell, datetime):  # Filling a column down leaves 01:00 as 00:59:59.997.
        return str((cell + timedelta(seconds=0.499)).replace(microsecond=0))
    if isinstance(cell, time):
        cell = timedelta(0, cell.second, cell.microsecond, 0, cell.minute, cell.hour)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(cell).strip()
