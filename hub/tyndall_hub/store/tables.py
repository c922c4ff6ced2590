"""What the store's modules share: the schema's catalogue, and writing and reading many rows."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

Query = sa.Select[*tuple[Any, ...]]
Insert = postgresql.Insert | sqlite.Insert
Columns = Mapping[str, "Sequence[Any] | NDArray[Any] | pd.Series"]

metadata = sa.MetaData(
    naming_convention={
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_unique_%(column_0_N_name)s",
        "pk": "%(table_name)s_key",
    }
)


def every_table() -> list[sa.Table]:
    """A table is in the catalogue only once its module has been imported."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    return metadata.sorted_tables


def insert(db: sa.Connection, table: sa.Table) -> Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return postgresql.insert(table) if db.dialect.name == "postgresql" else sqlite.insert(table)


def upsert(db: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows that all have the same columns, overwriting by primary key."""
    if rows:
        db.execute(overwriting(insert(db, table), list(rows[0])), rows)


def insert_columns(
    db: sa.Connection,
    table: sa.Table,
    columns: Columns,
    on_conflict: Callable[[Insert], sa.Insert] = lambda statement: statement,
) -> int:
    """Insert many rows of plain numbers and printable text, in which NaN is missing like None.

    `on_conflict` adds that clause, which must have no parameters. Returns how many rows it wrote.
    """
    lists = {name: _as_list(values) for name, values in columns.items()}
    if not any(lists.values()):
        return 0
    if db.dialect.name == "postgresql":
        # One array for each column, as the driver is slow to send values one by one.
        # Apart from the brackets, JSON's arrays are PostgreSQL's.
        arrays = {name: f"{{{msgspec.json.encode(lists[name]).decode()[1:-1]}}}" for name in lists}
        given = (
            sa.func.unnest(sa.cast(sa.bindparam(name, type_=sa.Text), sa.ARRAY(table.c[name].type)))
            for name in lists
        )
        statement = insert(db, table).from_select(list(lists), sa.select(*given))
        counted = on_conflict(statement).execution_options(preserve_rowcount=True)
        return db.execute(counted, arrays).rowcount
    compiled = on_conflict(insert(db, table)).compile(db, column_keys=list(lists))
    rows = list(zip(*(lists[name] for name in compiled.positiontup or ()), strict=True))
    return db.exec_driver_sql(str(compiled), rows).rowcount


def listed(column: sa.ColumnElement[Any], keys: Iterable[int]) -> sa.ColumnElement[bool]:
    """The keys spelled out, so that the database uses an index that leads with them."""
    numbers = ",".join(str(int(key)) for key in keys) or "NULL"
    return column.op("IN", is_comparison=True)(sa.literal_column(f"({numbers})"))


def update_by_key(
    db: sa.Connection, key: sa.Column[int], changes: Mapping[int, Mapping[str, Any]]
) -> None:
    """Set columns of the rows that have those values of `key`."""
    alike: dict[frozenset[str], list[dict[str, Any]]] = {}
    for each, values in changes.items():
        if values:
            alike.setdefault(frozenset(values), []).append({"row_key": each, **values})
    for rows in alike.values():
        db.execute(key.table.update().where(key == sa.bindparam("row_key")), rows)


def second_copy(table: sa.Table) -> None:
    """Index a small table by all its columns, from which `repair` reads it if its page is lost."""
    sa.Index(f"{table.name}_copy", *table.c).ddl_if(dialect="sqlite")


def fetch(db: sa.Connection, query: Query) -> list[Any]:
    """The driver's own tuples: wrapping each in a Row would take longer than the query."""
    with db.execute(query) as result:
        return list(result.cursor.fetchall())


def frame(db: sa.Connection, query: Query) -> "pd.DataFrame":
    """A query's rows. Missing real numbers are NaN, and other missing values None."""
    import numpy as np
    import pandas as pd

    columns = query.selected_columns
    cells = np.fromiter(chain.from_iterable(fetch(db, query)), object).reshape(-1, len(columns))
    found = {}
    for values, (name, column) in zip(cells.T, columns.items(), strict=True):
        whole = isinstance(column.type, sa.Integer) and not getattr(column, "nullable", False)
        kind = float if isinstance(column.type, sa.Float) else np.int64 if whole else object
        found[name] = pd.Series(values.astype(kind), dtype=kind, copy=False)
    return pd.DataFrame(found, copy=False)


def _as_list(values: "Sequence[Any] | NDArray[Any] | pd.Series") -> Sequence[Any]:
    return values if isinstance(values, Sequence) else list(values.tolist())


def overwriting(statement: Insert, columns: Iterable[str]) -> sa.Insert:
    """With the clause by which those columns of a stored row are overwritten."""
    key = [column.name for column in statement.table.primary_key]
    changes = {name: statement.excluded[name] for name in columns if name not in key}
    if not changes:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=key, set_=changes)
