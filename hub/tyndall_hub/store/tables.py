"""What the store's modules share: the schema's catalogue, and writing and reading many rows."""

from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

if TYPE_CHECKING:
    import pandas as pd

Query = sa.Select[*tuple[Any, ...]]

metadata = sa.MetaData(
    naming_convention={
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_unique_%(column_0_N_name)s",
        "pk": "%(table_name)s_key",
    }
)


def insert(db: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return postgresql.insert(table) if db.dialect.name == "postgresql" else sqlite.insert(table)


def upsert(db: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows that all have the same columns, overwriting by primary key."""
    if rows:
        db.execute(_overwriting(insert(db, table), list(rows[0])), rows)


def upsert_many(
    db: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    only_if: sa.ColumnElement[bool] | None = None,
    kept: Collection[str] = (),
) -> None:
    """Like `upsert` but several times as fast, for plain numbers and text under distinct keys.

    A stored row is overwritten but for its `kept` columns, and `only_if` it meets that condition.
    """
    if not rows:
        return
    names = list(rows[0])
    overwritten = [column.name for column in table.c if column.name not in kept]
    if db.dialect.name == "postgresql":
        # One parameter for all rows, as the driver is slow to send them one by one.
        given = sa.func.json_to_recordset(sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON))
        source = given.table_valued(*(sa.column(name, table.c[name].type) for name in names))
        statement = insert(db, table).from_select(names, source.render_derived(with_types=True))
        encoded = msgspec.json.encode(rows).decode()
        db.execute(_overwriting(statement, overwritten, only_if), {"rows": encoded})
    else:
        overwriting = _overwriting(insert(db, table), overwritten, only_if)
        compiled = overwriting.compile(db, column_keys=names)
        values = itemgetter(*compiled.positiontup or ())
        db.exec_driver_sql(str(compiled), [values(row) for row in rows])


def fetch(db: sa.Connection, query: Query) -> list[Any]:
    """The driver's own tuples: wrapping each in a Row would take longer than the query."""
    with db.execute(query) as result:
        return list(result.cursor.fetchall())


def frame(db: sa.Connection, query: Query) -> "pd.DataFrame":
    """A query's rows. A column of real numbers is float even if it is empty or all NULL."""
    import pandas as pd

    columns = query.selected_columns
    table = pd.DataFrame(fetch(db, query), columns=columns.keys())
    reals = [name for name, column in columns.items() if isinstance(column.type, sa.Float)]
    return table.astype(dict.fromkeys(reals, float))


def _overwriting(
    statement: postgresql.Insert | sqlite.Insert,
    columns: Sequence[str],
    only_if: sa.ColumnElement[bool] | None = None,
) -> sa.Insert:
    key = [column.name for column in statement.table.primary_key]
    changes = {name: statement.excluded[name] for name in columns if name not in key}
    if not changes:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=key, set_=changes, where=only_if)
