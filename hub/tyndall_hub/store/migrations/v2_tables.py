"""The tables that are new in format 2, as they were then."""

from typing import Any

import sqlalchemy as sa
from alembic import op


def _table(name: str, key: str, *columns: list[sa.Column[Any]], **options: Any) -> None:
    every = (column for alike in columns for column in alike)
    constraints: list[sa.Constraint] = [sa.PrimaryKeyConstraint(*key.split(), name=f"{name}_key")]
    if name in ("nodes", "sites"):
        constraints.append(sa.UniqueConstraint("id", name=f"{name}_unique_id"))
    op.create_table(name, *every, *constraints, **options)


def _required(
    kind: type[sa.types.TypeEngine[Any]], names: str, **more: Any
) -> list[sa.Column[Any]]:
    options: dict[str, Any] = {"nullable": False, "autoincrement": False} | more
    return [sa.Column(name, kind, **options) for name in names.split()]


def _optional(kind: type[sa.types.TypeEngine[Any]], names: str) -> list[sa.Column[Any]]:
    return _required(kind, names, nullable=True)


def create_tables() -> None:
    _table(
        "advisory_messages",
        "number",
        _required(sa.Integer, "number", autoincrement=True),
        _required(sa.Text, "advisory"),
        _required(sa.Boolean, "private"),
        _required(sa.Text, "kind"),
        _required(sa.BigInteger, "time_s"),
        _required(sa.JSON, "sites still_in_force"),
    )
    _table(
        "advisory_states",
        "advisory private site",
        _required(sa.Text, "advisory"),
        _required(sa.Boolean, "private"),
        _required(sa.Integer, "site"),
        _optional(sa.BigInteger, "since_s"),
        _required(sa.Double, "pm25"),
        _required(sa.BigInteger, "told_s over_s seen_s"),
        _optional(sa.Text, "pending"),
        _required(sa.BigInteger, "pending_s"),
    )
    _table(
        "alert_days",
        "node start_s",
        _required(sa.Integer, "node"),
        _required(sa.BigInteger, "start_s"),
        _required(sa.Double, "latitude longitude"),
        _optional(sa.Text, "model"),
        _required(sa.LargeBinary, "pm25"),
        _optional(sa.LargeBinary, "corrected"),
        _required(sa.Boolean, "repeating"),
        sqlite_with_rowid=False,
    )
    _table(
        "alert_progress",
        "token",
        _required(sa.BigInteger, "token judged_s"),
        _required(sa.JSON, "facts"),
    )
    _table(
        "announced_alerts",
        "node kind",
        _required(sa.Text, "node kind"),
        _required(sa.BigInteger, "since raised"),
        _optional(sa.BigInteger, "cleared"),
        _required(sa.Text, "seen advice"),
        _required(sa.Boolean, "in_doubt"),
    )
    _table(
        "changes",
        "consumer block node",
        _required(sa.Text, "consumer"),
        _required(sa.Integer, "block node"),
        _required(sa.BigInteger, "start_s end_s token"),
        sqlite_with_rowid=False,
    )
    _table(
        "current_readings",
        "node",
        _required(sa.Integer, "node"),
        _required(sa.BigInteger, "time_s"),
        _optional(sa.Double, "pm25 pm25_low pm25_high pm25_raw temperature humidity"),
        _optional(sa.Integer, "aqi"),
        _optional(sa.Text, "model"),
        _required(sa.Text, "flags"),
        _required(sa.Boolean, "outdated"),
    )
    _table(
        "hours",
        "node time",
        _required(sa.Integer, "node"),
        _required(sa.BigInteger, "time"),
        _optional(sa.Double, "pm25 pm25_low pm25_high pm25_raw temperature humidity"),
        _optional(sa.Text, "model flags"),
        _optional(sa.Double, "pm25_fixed"),
        sqlite_with_rowid=False,
    )
    _table("models", "id", _required(sa.Text, "id name"), _required(sa.LargeBinary, "content"))
    _table(
        "node_status",
        "node",
        _required(sa.Integer, "node"),
        _optional(sa.BigInteger, "first_hour_s last_hour_s"),
        _optional(sa.Boolean, "online"),
        _optional(sa.BigInteger, "heard_s state_heard_s"),
        _optional(sa.Text, "state health forecast"),
    )
    _table(
        "nodes",
        "key",
        _required(sa.Integer, "key", autoincrement=True),
        _required(sa.Text, "id"),
        _required(sa.Text, "role source"),
        _required(sa.Boolean, "simulated"),
        _required(sa.Integer, "own_site"),
        _optional(sa.Text, "mqtt_id external_id make scale credit licence"),
        _required(sa.Boolean, "restricted", server_default=sa.false()),
        _optional(sa.Integer, "interval_s delay_s"),
        _optional(sa.Double, "announced_latitude announced_longitude"),
        _required(sa.Boolean, "deleted", server_default=sa.false()),
    )
    _table("operator_token", "token", _required(sa.Text, "token"))
    _table(
        "outbox",
        "number",
        _required(sa.Integer, "number", autoincrement=True),
        _required(sa.Text, "notify_file title body"),
        _required(sa.BigInteger, "made_s expires_s"),
        _required(sa.Boolean, "void_if_overtaken"),
        sqlite_autoincrement=True,
    )
    _table(
        "outbox_deliveries",
        "notification service",
        _required(sa.Integer, "notification"),
        _required(sa.Text, "service"),
    )
    _table(
        "outbox_files",
        "notification name",
        _required(sa.Integer, "notification"),
        _required(sa.Text, "name"),
        _required(sa.LargeBinary, "content"),
    )
    _table(
        "outbox_mqtt",
        "number",
        _required(sa.Integer, "number", autoincrement=True),
        _required(sa.Text, "topic"),
        _required(sa.LargeBinary, "payload"),
        _required(sa.BigInteger, "made_s"),
        sqlite_autoincrement=True,
    )
    _table("report_schedules", "name", _required(sa.Text, "name next_day"))
    _table(
        "samples",
        "node time_s",
        _required(sa.Integer, "node"),
        _required(sa.BigInteger, "time_s"),
        _optional(sa.Double, "pm1 pm25 pm4 pm10 n05 n1 n25 n4 n10 typical_size temperature"),
        _optional(sa.Double, "humidity pm25_a pm25_b"),
        sqlite_with_rowid=False,
    )
    _table(
        "site_days",
        "site day",
        _required(sa.Integer, "site day hours"),
        _optional(sa.Double, "pm25 pm25_low pm25_high pm25_raw temperature humidity"),
        _optional(sa.Double, "highest_hour"),
        sqlite_with_rowid=False,
    )
    _table(
        "site_months",
        "site day",
        _required(sa.Integer, "site day hours complete_days"),
        _optional(sa.Double, "hourly_sum highest_hour highest_day"),
        _required(sa.Integer, "over_who over_us over_eu"),
        sqlite_with_rowid=False,
    )
    _table(
        "sites",
        "key",
        _required(sa.Integer, "key", autoincrement=True),
        _required(sa.Text, "id"),
        _required(sa.Boolean, "simulated"),
        _required(sa.Boolean, "station", server_default=sa.false()),
        _optional(sa.Text, "name"),
        _optional(sa.Double, "latitude longitude"),
        _optional(sa.Boolean, "indoor"),
        _optional(sa.Text, "privacy announced_name"),
        _optional(sa.Double, "announced_latitude announced_longitude"),
        _optional(sa.Boolean, "announced_indoor"),
        _required(sa.Boolean, "deleted", server_default=sa.false()),
    )
    _table(
        "source_cursors",
        "kind subject",
        _required(sa.Text, "kind subject"),
        _required(sa.BigInteger, "start_s end_s"),
    )
    _table(
        "source_status",
        "name",
        _required(sa.Text, "name kind"),
        _required(sa.BigInteger, "time_s"),
        _required(sa.Boolean, "listening"),
        _required(sa.BigInteger, "since_s"),
        _optional(sa.Text, "problem note"),
        _optional(sa.BigInteger, "heard_s"),
        _required(sa.JSON, "dropped"),
        _optional(sa.Text, "last_dropped"),
        _required(sa.Integer, "nodes_with_gaps"),
    )
    _table(
        "spatial_models",
        "public month_s",
        _required(sa.Boolean, "public"),
        _required(sa.BigInteger, "month_s"),
        _required(sa.Text, "digest"),
        _optional(sa.Text, "model accuracy"),
    )
    _table(
        "statements",
        "number",
        _required(sa.Text, "action"),
        _optional(sa.Integer, "node"),
        _required(sa.BigInteger, "made_s start_s end_s"),
        _required(sa.Text, "reason"),
        _optional(sa.Integer, "site"),
        _optional(sa.Text, "calibration"),
        _optional(sa.Double, "accepted_ratio"),
        _required(sa.Integer, "number", autoincrement=True),
        _optional(sa.BigInteger, "undone_s"),
    )
    _table(
        "station_corrections",
        "node time_s",
        _required(sa.Integer, "node"),
        _required(sa.BigInteger, "time_s"),
        _optional(sa.Text, "model"),
        _optional(sa.Double, "gain gain_sd zero hourly_factor hourly_variance"),
        _optional(sa.Double, "station_variance shared_variance station_km days settled_gain"),
        _optional(sa.Double, "agreement usual_agreement stuck_raw"),
        sqlite_with_rowid=False,
    )
    _table(
        "station_network",
        "revision",
        _required(sa.BigInteger, "revision"),
        _required(sa.JSON, "members"),
    )
    _table(
        "station_scores",
        "station sensor",
        _required(sa.Integer, "station sensor"),
        _required(sa.BigInteger, "start_s end_s hours"),
        _optional(sa.Double, "mean raw_rmse fixed_rmse rmse bias coverage"),
    )
    _table(
        "station_states", "day", _required(sa.Integer, "day"), _required(sa.LargeBinary, "content")
    )
    repeating = sa.column("repeating").is_(True)
    op.create_index("advisory_messages_by_time_s", "advisory_messages", ["time_s"])
    op.create_index(
        "alert_days_by_start_s",
        "alert_days",
        ["start_s"],
        sqlite_where=repeating,
        postgresql_where=repeating,
    )
    op.create_index("outbox_mqtt_by_topic", "outbox_mqtt", ["topic"])
    if (db := op.get_bind()).dialect.name == "sqlite":
        for name in ("nodes", "sites", "statements"):
            columns = [column["name"] for column in sa.inspect(db).get_columns(name)]
            op.create_index(f"{name}_copy", name, columns)
