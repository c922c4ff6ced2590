"""The nodes and stations, with the last thing that each said."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from tyndall_hub.store.tables import metadata
from tyndall_shared import topics
from tyndall_shared.errors import TyndallError

NodeKind = Literal["node", "imported", "reference"]
JsonObject = dict[str, Any]

# No node's own id has a dot, so a simulated node never shares a real one's record.
SIMULATED_SUFFIX = ".simulated"

table = sa.Table(
    "nodes",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("simulated", sa.Boolean, nullable=False),
    sa.Column("mqtt_id", sa.Text),
    # As the operator gave them. They outrank what the node announces.
    sa.Column("name", sa.Text),
    sa.Column("latitude", sa.Double),
    sa.Column("longitude", sa.Double),
    sa.Column("announced_name", sa.Text),
    sa.Column("announced_latitude", sa.Double),
    sa.Column("announced_longitude", sa.Double),
    sa.Column("first_hour_s", sa.BigInteger),
    sa.Column("last_hour_s", sa.BigInteger),
    sa.Column("online", sa.Boolean),
    sa.Column("heard_s", sa.BigInteger),
    sa.Column("state_heard_s", sa.BigInteger),
    # The payloads, as JSON.
    sa.Column("state", sa.Text),
    sa.Column("health", sa.Text),
    sa.Column("forecast", sa.Text),
)


class Node(msgspec.Struct, frozen=True):
    """`key` names it in the store's other tables, `id` to users, and `mqtt_id` in topics.

    `kind` is `node` once it has been heard on MQTT. `online` is None where that is unknown.
    `heard_s` and `state_heard_s` are when any live message and `state` came, by the hub's clock.
    """

    key: int
    id: str
    kind: NodeKind
    simulated: bool
    mqtt_id: str | None
    name: str
    latitude: float | None
    longitude: float | None
    first_hour_s: int | None
    last_hour_s: int | None
    online: bool | None
    heard_s: int | None
    state_heard_s: int | None
    state: JsonObject | None
    health: JsonObject | None


_EFFECTIVE = {
    "name": sa.func.coalesce(table.c.name, table.c.announced_name, table.c.id),
    "latitude": sa.func.coalesce(table.c.latitude, table.c.announced_latitude),
    "longitude": sa.func.coalesce(table.c.longitude, table.c.announced_longitude),
}
_NODES = sa.select(*(_EFFECTIVE.get(name, table.c[name]) for name in Node.__struct_fields__))


def simulated_id(node_id: str) -> str:
    """The id under which the store keeps that node's simulated hours."""
    if node_id.endswith(SIMULATED_SUFFIX):
        return node_id
    return node_id.removesuffix(topics.SIMULATION_SUFFIX) + SIMULATED_SUFFIX


def every(db: sa.Connection) -> list[Node]:
    """All of them, in the order in which they became known."""
    return [_node(row) for row in db.execute(_NODES.order_by(table.c.key))]


def require(db: sa.Connection, node_id: str) -> Node:
    if node := find(db, node_id):
        return node
    simulated = find(db, simulated_id(node_id))
    hint = f"; its simulation is {simulated.id!r}" if simulated else ""
    raise TyndallError(f"the store has no node {node_id!r}{hint}")


def find(db: sa.Connection, node_id: str) -> Node | None:
    if "\0" in node_id:  # PostgreSQL refuses such text.
        return None
    row = db.execute(_NODES.where(table.c.id == node_id)).first()
    return _node(row) if row else None


def keys(db: sa.Connection) -> dict[str, int]:
    """Each node's key, by its id."""
    return {row.id: row.key for row in db.execute(sa.select(table.c.id, table.c.key))}


def ids_by_mqtt_id(db: sa.Connection) -> dict[str, str]:
    """Where a real and a simulated node share their topics, the one that was heard last."""
    node = table.c
    query = sa.select(node.mqtt_id, node.id).where(node.mqtt_id.is_not(None))
    return {row.mqtt_id: row.id for row in db.execute(query.order_by(node.heard_s.nulls_first()))}


def all_simulated(db: sa.Connection) -> bool:
    """Only then do simulated nodes fill the map, under a banner that says so."""
    return db.scalars(sa.select(table.c.simulated).distinct()).all() == [True]


def among(
    db: sa.Connection, column: sa.ColumnElement[Any], chosen: Collection[int] | None
) -> sa.ColumnElement[bool]:
    """Those keys or all, spelled out so that the database uses an index that leads with them."""
    chosen = keys(db).values() if chosen is None else chosen
    listed = ",".join(str(int(key)) for key in chosen) or "NULL"
    return column.op("IN", is_comparison=True)(sa.literal_column(f"({listed})"))


def published_forecast(db: sa.Connection, key: int) -> JsonObject | None:
    """The node's last `forecast` payload, which may have expired."""
    return _payload(db.scalar(sa.select(table.c.forecast).where(table.c.key == key)))


def published_forecasts(db: sa.Connection, keys: Collection[int]) -> list[tuple[int, JsonObject]]:
    """The same for those of many nodes that have one, with their keys."""
    rows = db.execute(sa.select(table.c.key, table.c.forecast).where(table.c.forecast.is_not(None)))
    return [(key, msgspec.json.decode(text)) for key, text in rows if key in keys]


def register(
    db: sa.Connection, ids: Iterable[str], kind: NodeKind = "node", simulated: bool = False
) -> dict[str, int]:
    """The keys of those ids. The unknown ones are added as being of that kind."""
    wanted, known = list(dict.fromkeys(ids)), keys(db)
    if new := [each for each in wanted if each not in known]:
        db.execute(
            table.insert(), [{"id": id_, "kind": kind, "simulated": simulated} for id_ in new]
        )
        known = keys(db)
    return {each: known[each] for each in wanted}


def register_heard(db: sa.Connection, heard: Sequence[tuple[str, bool]]) -> list[int]:
    """The keys of nodes heard on MQTT, given their id in topics and whether they are simulated.

    One whose history was imported under its id carries that record on.
    """
    ids = [simulated_id(mqtt_id) if simulated else mqtt_id for mqtt_id, simulated in heard]
    found = register(db, ids)
    kind = sa.case((table.c.kind == "imported", "node"), else_=table.c.kind)
    db.execute(
        table.update().where(table.c.key == sa.bindparam("node")).values(kind=kind),
        [
            {"node": found[node_id], "mqtt_id": mqtt_id, "simulated": simulated}
            for node_id, (mqtt_id, simulated) in zip(ids, heard, strict=True)
        ],
    )
    return [found[node_id] for node_id in ids]


def update(db: sa.Connection, changes: Mapping[int, Mapping[str, Any]]) -> None:
    """Set columns of the nodes with those keys."""
    alike: dict[frozenset[str], list[dict[str, Any]]] = {}
    for key, values in changes.items():
        if values:
            alike.setdefault(frozenset(values), []).append({"node": key, **values})
    for rows in alike.values():
        db.execute(table.update().where(table.c.key == sa.bindparam("node")), rows)


def _node(row: Sequence[Any]) -> Node:
    *columns, state, health = row
    fields: list[Any] = [*columns, _payload(state), _payload(health)]
    return Node(*fields)


def _payload(text: str | None) -> JsonObject | None:
    return None if text is None else msgspec.json.decode(text)
