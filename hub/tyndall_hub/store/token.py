"""The operator's token. Whoever can read the store already knows all that it protects."""

import secrets

import sqlalchemy as sa

from tyndall_hub.store.database import Store
from tyndall_hub.store.tables import metadata

table = sa.Table("operator_token", metadata, sa.Column("token", sa.Text, primary_key=True))


def get(store: Store, renew: bool = False) -> str:
    """The one in force, which is made when it is first asked for. `renew` replaces it."""
    with store.read() as db:
        token: str | None = db.scalar(sa.select(table))
    if token and not renew:
        return token
    with store.write() as db:
        if renew or not (token := db.scalar(sa.select(table))):
            db.execute(table.delete())
            db.execute(table.insert().values(token=(token := secrets.token_hex(16))))
    return token
