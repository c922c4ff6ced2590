"""A table's rows as the viewer asked for them: searched, sorted and one page at a time."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Protocol, TypeVar

from fastapi import Depends, Query

PAGE_ROWS = 50


class Named(Protocol):
    @property
    def name(self) -> str: ...


NamedRow = TypeVar("NamedRow", bound=Named)


@dataclass(frozen=True)
class TableQuery:
    """`sort` names a column. Each has a natural direction, which `reverse` turns round."""

    sort: Annotated[str, Query(max_length=20)] = ""
    reverse: bool = False
    search: Annotated[str, Query(max_length=100)] = ""
    page: Annotated[int, Query(ge=1)] = 1


TableQueryDep = Annotated[TableQuery, Depends()]


@dataclass(frozen=True)
class SortColumn(Generic[NamedRow]):
    # Rows for which this gives None come last in either direction.
    key: Callable[[NamedRow], Any]
    descending: bool = True


@dataclass(frozen=True)
class Listing(Generic[NamedRow]):
    rows: list[NamedRow]
    total: int
    page: int
    pages: int
    sort: str
    reverse: bool
    descending: bool
    search: str


def by_name(row: Named) -> list[str]:
    """So that Sensor 2 comes before Sensor 10."""
    parts = re.split(r"(\d+)", row.name.casefold())
    return [part.zfill(20) if part.isdigit() else part for part in parts]


def listing(
    rows: Iterable[NamedRow],
    columns: Mapping[str, SortColumn[NamedRow]],
    query: TableQuery,
    node_id: Callable[[NamedRow], str],
    per_page: int = PAGE_ROWS,
) -> Listing[NamedRow]:
    """The first of the columns is the default order."""
    sort = query.sort if query.sort in columns else next(iter(columns))
    key, descending = columns[sort].key, columns[sort].descending != query.reverse
    wanted = query.search.strip().casefold()
    found = [row for row in rows if wanted in f"{row.name}\n{node_id(row)}".casefold()]
    ordered = sorted((row for row in found if key(row) is not None), key=key, reverse=descending)
    ordered += [row for row in found if key(row) is None]
    pages = max(math.ceil(len(ordered) / per_page), 1)
    page = min(query.page, pages)
    shown = ordered[(page - 1) * per_page : page * per_page]
    return Listing(shown, len(found), page, pages, sort, query.reverse, descending, query.search)
