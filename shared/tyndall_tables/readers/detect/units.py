"""Which unit a channel is in, and how that is known."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tyndall_tables.readers.detect.roles import Candidate, ColumnRoles
from tyndall_tables.readers.formatting import quoted
from tyndall_tables.readers.layout import ASSUMED, RowFilter
from tyndall_tables.readers.names import words
from tyndall_tables.readers.units import NOT_MASS, UNITS, own_unit, unit_in

OPTIONS = {"mass": "unit", "temperature": "temperature_unit", "humidity": "humidity_unit"}
GIVEN_UNITS = {"ug/m3": "µg/m³", "mg/m3": "mg/m³", "C": "°C", "F": "°F", "percent": "%"}
OTHER_MAP_LAYERS = r"aqh?i|\b(?:pressure|voc|counts?|dl|deciviews|visual)\b"


def find_unit(
    roles: ColumnRoles, found: Candidate, quantity: str, rows: Sequence[RowFilter]
) -> tuple[str, str, dict[str, RowFilter]]:
    """The unit, how it is known, and the rows that state another."""
    if (option := OPTIONS.get(quantity)) and (given := getattr(roles.options, option)):
        return GIVEN_UNITS.get(given, given), f"--{option.replace('_', '-')}", {}
    flags = roles.flags if quantity == "mass" else []  # UK-AIR's status is "V ugm-3".
    for column in roles.describing(found, roles.units + flags):
        spellings = defaultdict(list)
        for text in roles.combinations_in(rows)[column].unique():
            spellings[unit_in(text, quantity) or ""].append(text)
        if stated := [unit for unit in UNITS if unit in spellings]:
            others = {unit: RowFilter(column, frozenset(spellings[unit])) for unit in stated[1:]}
            return stated[0], f"in {quoted(roles.table.header.names[column])}", others
    return *_unit_of_all_rows(roles, found, quantity), {}


def _unit_of_all_rows(roles: ColumnRoles, found: Candidate, quantity: str) -> tuple[str, str]:
    source, cells = roles.source, [] if found.parameter else found.cells
    suffixes = re.findall(r"(?m)^[-+\d.,]+([^\d.,\n].*)", "\n".join(cells[:20]))
    for place, texts in (
        ("in the header", [found.label]),
        ("in the cells", suffixes if 2 * len(suffixes) > len(cells[:20]) else []),
        ("above the header", found.groups),
        ("in the title", roles.table.header.notes if quantity == "mass" else []),
        ("in the file's name", [roles.file_stem] if source.named_by_file else []),
    ):
        stated = list({unit_in(text, quantity) or "" for text in texts} - {""})
        # A title's ppb or AQI may be that of another column.
        if len(stated) == 1 and (stated[0] != NOT_MASS or place != "in the title"):
            return stated[0], place
    if source.named_by_file and quantity == "mass":
        whole_numbers = all(re.fullmatch(r"\d+(\.0+)?", cell) for cell in cells)
        if whole_numbers or re.search(OTHER_MAP_LAYERS, words(roles.file_stem)):
            return NOT_MASS, ""
    if quantity in source.units:
        return source.units[quantity], f"usual for {source.name}"
    return own_unit(quantity), ASSUMED
