import os

import pytest

from tests.broker import broker  # noqa: F401
from tests.postgres import Postgres, find_postgres
from tyndall_hub.__main__ import main
from tyndall_hub.store import Store, rollups


@pytest.fixture(scope="session")
def postgres():
    """A running PostgreSQL."""
    if not find_postgres():
        advice = "needs PostgreSQL: `sudo apt install postgresql` or `brew install postgresql`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    server = Postgres()
    try:
        yield server.start()
    finally:
        server.remove()


def _empty_store(location):
    with Store(location) as opened:
        with opened.write() as db:
            rollups.set_zone(db, "UTC")
        yield opened


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """An empty store on each database, with days in UTC. `--store` takes its `location`."""
    if request.param == "sqlite":
        yield from _empty_store(tmp_path / "hub.sqlite")
    else:
        yield from _empty_store(request.getfixturevalue("postgres").new_database())


@pytest.fixture
def sqlite_store(tmp_path):
    """For tests in which the database makes no difference."""
    yield from _empty_store(tmp_path / "hub.sqlite")


@pytest.fixture
def hub(capsys):
    """Runs `tyndall-hub` in this process. Returns what it printed, or raises SystemExit."""

    def run(*arguments):
        capsys.readouterr()
        try:
            main(arguments)
        except SystemExit as ending:
            if ending.code:
                raise
        return capsys.readouterr().out

    return run
