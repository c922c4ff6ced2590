"""`import` and `export`."""

import pandas as pd
import pytest

from tests.hub.fleet import HOUR, MARCH
from tyndall_hub.store import Store, hours, ingest, nodes

WIDE = "time,Nord,Süd\n2024-03-01T00:00:00Z,1.5,\n2024-03-01T01:00:00Z,2.5,1200.25\n"
VALUES = [("2024-03-01T00:00:00Z", "Nord", 1.5), ("2024-03-01T01:00:00Z", "Nord", 2.5)]
VALUES += [("2024-03-01T01:00:00Z", "Süd", 1200.25)]


@pytest.fixture
def file(tmp_path):
    def write(text, name="in.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def exported(hub, tmp_path):
    def read(store, *options):
        hub("export", "--store", store.location, "--out", tmp_path / "out.csv", *options)
        return pd.read_csv(tmp_path / "out.csv", keep_default_na=False, na_values=[""])

    return read


def values(table):
    return list(table[["time", "node", "pm25"]].itertuples(index=False, name=None))


def test_a_wide_table_and_its_sites_come_in_once(store, hub, file, exported):
    sites = file("site,latitude,longitude,name\nNord,45.1,7.6,Via Roma\nOst,1,2,\n", "sites.csv")
    for _ in range(2):
        said = hub("import", file(WIDE), "--sites", sites, "--reference", "--store", store.location)
    assert "3 hours of 2 sites" in said and "no such node: Ost" in said and "them: Süd" in said
    table = exported(store)
    assert values(table) == VALUES and table.pm25_raw.isna().all()
    with store.read() as db:
        north = nodes.find(db, "Nord")
    assert (north.kind, north.name, north.latitude) == ("reference", "Via Roma", 45.1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + WIDE.replace("\n", "\r\n"),
        WIDE.replace(",", ";").replace(".", ","),
        WIDE.replace(",", "\t").replace("time", " Time "),
        "PM2.5, hourly\n\n" + WIDE + ",,\n\n" + WIDE,
        WIDE.replace("1.5,", "1.5,N/A").replace("Z", " UTC").replace("T0", " 0"),
        WIDE.replace("1.5,", "1.5,-999"),
        WIDE.replace("ü", "u\u0308"),
        "Time,Site,PM2.5\n" + "".join(f"{time},{site},{value}\n" for time, site, value in VALUES),
        WIDE.replace("time", "date,time").replace("T0", ",0"),
        ",Süd,time,Nord\n0,1200.25,2024-03-01T02:00+01:00,2.5\n1,,2024-02-29T19:00-05:00,1.5\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same(sqlite_store, hub, file, exported, text):
    hub("import", file(text), "--store", sqlite_store.location)
    assert values(exported(sqlite_store)) == VALUES


def test_local_times_pass_through_the_repeated_hour(sqlite_store, hub, file, exported):
    rows = "".join(f"2024-10-27 {hour}:00,{n}\n" for n, hour in enumerate([1, 2, 2, 3]))
    options = "--timezone", "Europe/Rome", "--store", sqlite_store.location
    hub("import", file("time,A\n" + rows), *options)
    table = exported(sqlite_store)
    assert table.time.str[11:13].tolist() == ["23", "00", "01", "02"]
    assert table.pm25.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("time,A\n", "no values"),
        (WIDE.encode("utf-16"), "not UTF-8"),
        (WIDE.replace("Z", ""), "line 2: .*give --timezone"),
        (WIDE + "01/03/2024 02:00,1,2\n", "line 4: .*not like"),
        (WIDE + "2024-03-02,1,2\n", "line 4: .*not like"),
        (WIDE + "2094-03-01T02:00:00Z,1,2\n", "line 4: .*in the future"),
        (WIDE + "2024-03-01T01:10:00Z,1,2\n", "line 4: .*hourly means"),
        (WIDE + "2024-03-01T01:00:00Z,1,2\n", "line 4: .*twice"),
        (WIDE + "2024-03-01T02:00:00Z,1,5,2\n", "line 4: it has 4 cells"),
        (WIDE + '2024-03-01T02:00:00Z,"1,234",inf\n', "line 4: '1,234' is not"),
        (
            "time,node,pm25\n" + "2024-03-01T00:00Z,%s\n" * 3 % ("a,1", "b,1", "a,2"),
            "line 4: .*twice",
        ),
        (WIDE.replace("Süd", "Nord"), "'Nord' is there twice"),
        (WIDE + "x" * 2**21, "characters long"),
        ("time,pm25,temperature,humidity\n2024-03-01T00:00Z,1,2,3\n", "raw values"),
        ("time,pm25,pm25_low\n2024-03-01T00:00Z,1,0\n", "--node"),
    ],
    ids=lambda each: str(each)[-24:],
)
def test_a_bad_file_is_named_and_nothing_is_stored(hub, file, tmp_path, text, message):
    with pytest.raises(SystemExit, match=message):
        hub("import", file(text), "--store", tmp_path / "new.sqlite")
    assert not (tmp_path / "new.sqlite").exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A,95,1", "not a latitude"),
        ("A,1,", "only one"),
        ("A,1,2\nA,1,3", "twice"),
        (",1,2", "no site"),
    ],
)
def test_a_bad_site_is_named(sqlite_store, hub, file, row, message):
    with pytest.raises(SystemExit, match=message):
        hub("import", "--sites", file(f"site,lat,lon\n{row}\n"), "--store", sqlite_store.location)


def fill(store):
    """A real and a simulated node with every column, and an unverified hour."""
    numbers = {name: place + 0.25 for place, name in enumerate(hours.NUMBERS)}
    row = numbers | {"sensor": "Sensirion SPS30", "serial_number": '=1+"2",3', "model": "-abc"}
    with store.write() as db:
        real, simulated = nodes.register_heard(db, [("-roof", False), ("-roof", True)])
        nodes.update(db, {real: {"announced_latitude": -33.9, "announced_longitude": 18.4}})
        ingest.add_hours(
            db,
            [
                row | {"node": real, "time": MARCH, "flags": "saturated out_of_range"},
                row | {"node": real, "time": MARCH + 24 * HOUR, "flags": "", "pm25": None},
                row | {"node": simulated, "time": MARCH, "flags": "simulated"},
            ],
        )
        ingest.add_unverified_hours(
            db, [row | {"node": real, "time": 0, "flags": "clock_unverified"}]
        )


def test_the_export_moves_a_whole_record_to_another_store(store, hub, tmp_path):
    def dump(source, name):
        paths = tmp_path / f"{name}.csv", tmp_path / f"{name}-sites.csv"
        hub("export", "--store", source, "--out", paths[0], "--sites", paths[1], "--unverified")
        return paths

    with Store(tmp_path / "old.sqlite") as old:
        fill(old)
    first = dump(old.location, "first")
    hub("import", first[0], "--sites", first[1], "--store", store.location)
    assert [path.read_text() for path in dump(store.location, "second")] == [
        path.read_text() for path in first
    ]
    with store.read() as db:
        assert [node.simulated for node in sorted(nodes.every(db), key=lambda n: n.id)] == [0, 1]
        assert nodes.find(db, "-roof").first_hour_s == MARCH


def test_the_export_is_inert_and_keeps_doubt_apart(sqlite_store, exported):
    fill(sqlite_store)
    table = exported(sqlite_store)
    assert table.columns[:6].tolist() == [
        "time",
        "node",
        "pm25",
        "pm25_low",
        "pm25_high",
        "pm25_raw",
    ]
    assert table.node.tolist() == ["'-roof", "'-roof", "'-roof.simulated"]
    assert table.serial_number[0] == '\'=1+"2",3' and table.pm25.isna().tolist() == [0, 1, 0]
    assert len(exported(sqlite_store, "--node=-roof", "--from", "2024-03-02")) == 1
    assert len(exported(sqlite_store, "--to", "2024-03-01", "--unverified")) == 3


def test_an_import_leaves_what_a_node_sent_unless_told(store, hub, file, exported):
    fill(store)
    table = file("time,-roof\n2024-03-01T00:00:00Z,99\n2024-03-01T01:00:00Z,98\n")
    hub("import", table, "--store", store.location)
    assert exported(store).pm25[:2].tolist() == [0.25, 98]
    applied = file("time,pm25,pm25_low,pm25_high\n2024-03-01T00:00:00Z,7,6,8\n")
    hub("import", applied, "--node=-roof", "--replace", "--store", store.location)
    hour = exported(store).iloc[0]
    assert hour.pm25_high == 8 and pd.isna(hour.model)
    assert (hour.pm25_raw, hour.temperature, hour.sensor) == (3.25, 4.25, "Sensirion SPS30")


def test_synthetic_hours_never_enter_a_real_nodes_record(sqlite_store, hub, file, exported):
    applied = file("time,pm25,pm25_low,flags\n2024-03-01T00:00:00Z,7,6,synthetic\n")
    hub("import", applied, "--node", "roof", "--store", sqlite_store.location)
    [hour] = exported(sqlite_store).itertuples()
    assert (hour.node, hour.flags) == ("roof.simulated", "synthetic simulated")


def test_the_same_hours_in_a_zone_half_an_hour_off_are_refused(sqlite_store, hub, file, exported):
    arguments = "import", file(WIDE.replace("Z", "")), "--store", sqlite_store.location
    hub(*arguments, "--timezone", "UTC")
    with pytest.raises(SystemExit, match=r"'Nord' .* count twice"):
        hub(*arguments, "--timezone", "UTC+0:30")
    assert values(exported(sqlite_store)) == VALUES


def test_the_export_cannot_overwrite_the_store_or_make_one(sqlite_store, hub, tmp_path):
    with pytest.raises(SystemExit, match="is the store"):
        hub("export", "--store", sqlite_store.location, "--out", sqlite_store.location)
    with pytest.raises(SystemExit, match="there is no store"):
        hub("export", "--store", tmp_path / "typo.sqlite", "--out", tmp_path / "out.csv")
    with pytest.raises(SystemExit, match="no node 'x'"):
        hub("export", "--store", sqlite_store.location, "--node", "x", "--out", tmp_path / "o.csv")
