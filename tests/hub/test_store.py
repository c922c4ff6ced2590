import pkgutil
import shutil
from datetime import date
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import tyndall_hub.store
from tests.hub.fleet import HOUR, MARCH
from tyndall_hub import forecasts
from tyndall_hub.store import Store, hours, ingest, maintenance, migrations, nodes, notes, rollups
from tyndall_hub.store.tables import metadata
from tyndall_shared.errors import TyndallError

FIXTURES = Path(__file__).parents[1] / "fixtures"


def fill(store, node, values, start=MARCH):
    with store.write() as db:
        key = nodes.register(db, [node])[node]
        rows = [{"node": key, "time": start + n * HOUR, "pm25": v} for n, v in enumerate(values)]
        ingest.add_hours(db, rows)
    return key


def test_an_hour_that_comes_again_replaces_itself_everywhere(store):
    key = fill(store, "roof", [10.0] * 24)
    fill(store, "roof", [34.0])
    with store.read() as db:
        assert hours.of_node(db, key).pm25.tolist() == [34] + [10] * 23
        assert rollups.daily(db).pm25.tolist() == [11]
        assert rollups.monthly(db).hourly_sum.tolist() == [264]
        assert hours.span(db) == (MARCH, MARCH + 24 * HOUR)


def test_all_nodes_can_be_read_at_an_hour_and_as_a_wide_table(store):
    roof = fill(store, "roof", [1.0, None, 3.0])
    patna = fill(store, "patna", [7.0], start=MARCH + HOUR + 1800)
    with store.read() as db:
        assert hours.at(db, MARCH + 2 * HOUR).pm25.to_dict() == {roof: 3}
        assert {key: hour["pm25"] for key, hour in hours.latest(db).items()} == {roof: 3, patna: 7}
        table = hours.wide(db, MARCH, MARCH + 4 * HOUR)
        assert hours.between(db, 0, 1).empty and hours.between(db, 0, 2**40, keys=[]).empty
    np.testing.assert_equal(table[roof].to_numpy(), [1, np.nan, 3, np.nan])
    np.testing.assert_equal(table[patna].to_numpy(), [np.nan, 7, np.nan, np.nan])


def test_days_and_months_follow_the_time_zone(store):
    fill(store, "roof", [10.0] * 24)
    with store.write() as db:
        rollups.set_utc_offset(db, -8 * HOUR)
        days, months = rollups.daily(db), rollups.monthly(db)
    assert days.date.dt.date.tolist() == [date(2024, 2, 29), date(2024, 3, 1)]
    assert days.hours.tolist() == months.hours.tolist() == [8, 16]


def test_the_operator_outranks_what_a_node_announces(store):
    key = fill(store, "roof", [1.0])
    with store.write() as db:
        assert nodes.find(db, "roof").name == "roof"
        nodes.update(db, {key: {"announced_name": "Pi", "announced_latitude": 1.0}})
        nodes.update(db, {key: {"latitude": 2.0, "health": '{"problems": {}}'}})
        [node] = nodes.every(db)
    assert (node.name, node.latitude, node.health) == ("Pi", 2, {"problems": {}})


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.write() as db:
        notes.put(db, "half", [1, 2])
        notes.put(db, "other half", 1 / 0)
    with store.read() as db:
        assert notes.get(db, "half") is None


def test_the_migrations_give_the_tables_that_the_code_declares(store):
    for module in pkgutil.iter_modules(tyndall_hub.store.__path__):
        import_module(f"tyndall_hub.store.{module.name}")
    with store.read() as db:
        context = MigrationContext.configure(db, opts={"version_table": migrations.VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        assert migrations.version(db) == migrations.HEAD


def test_a_store_of_a_later_release_is_left_alone(store):
    with store.write() as db:
        db.exec_driver_sql(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '99'")
    with pytest.raises(TyndallError, match="format 99: upgrade Tyndall"):
        Store(store.location)


@pytest.mark.parametrize(
    ("name", "message"), [("record.sqlite", "not a hub's store"), ("node.toml", "not a database")]
)
def test_another_file_is_not_taken_for_a_store(tmp_path, name, message):
    copy = Path(shutil.copy(FIXTURES / "v1" / name, tmp_path))
    with pytest.raises(TyndallError, match=message):
        Store(copy)
    assert copy.read_bytes()[100:] == (FIXTURES / "v1" / name).read_bytes()[100:]


def test_an_error_never_shows_the_databases_password(postgres):
    for url in (
        postgres.url("absent").replace("tyndall@", "tyndall:secret@"),
        postgres.url("absent") + "&password=secret",
        "mysql://tyndall:secret@/absent",
        postgres.url("absent").replace("tyndall@", "tyndall:a@secret@"),
    ):
        with pytest.raises(TyndallError, match=r"does not exist|postgresql://USER") as caught:
            Store(url)
        assert "secret" not in str(caught.value)


def test_a_store_of_the_first_format_opens_whole(hub, tmp_path):
    """The fixture is synthetic. Never remake it: add a folder for a new format."""
    folder = shutil.copytree(FIXTURES / "hub-v1", tmp_path / "copy")
    hub("export", "--config", folder / "hub.toml", "--unverified", "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == (folder / "synthetic-hours.csv").read_text()
    with Store(folder / "hub.sqlite") as store, store.read() as db:
        roof = nodes.find(db, "roof")
        assert (roof.name, roof.latitude, roof.state["pm25"]) == ("Roof", 45.07, 12)
        assert rollups.daily(db, keys=[roof.key]).hours.tolist() == [23, 7]
        assert forecasts.current(db, roof, MARCH + 21 * HOUR).hours[0].tolist() == [12, 6, 18, 0.25]
        assert forecasts.score(db).hours == 9
        assert maintenance.current(db)[nodes.find(db, "Station").key].note == "moved"
