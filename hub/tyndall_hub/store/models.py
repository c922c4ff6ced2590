"""The model files that calibrations name, so that the record can always be worked out again."""

import sqlalchemy as sa

from tyndall_hub.store.tables import fetch, metadata, upsert

table = sa.Table(
    "models",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)


def save(db: sa.Connection, model_id: str, name: str, content: bytes) -> None:
    upsert(db, table, [{"id": model_id, "name": name, "content": content}])


def content(db: sa.Connection, model_id: str) -> bytes | None:
    found = db.scalar(sa.select(table.c.content).where(table.c.id == model_id))
    return None if found is None else bytes(found)


def names(db: sa.Connection) -> dict[str, str]:
    """Each file's name, by the model's id."""
    return dict(fetch(db, sa.select(table.c.id, table.c.name)))
