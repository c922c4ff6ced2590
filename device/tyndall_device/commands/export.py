"""`tyndall-node export`: the record as a table of raw values."""

import csv
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tyndall_device.clock import stamp
from tyndall_device.record import schema
from tyndall_device.record.schema import SUPERSEDED, VERIFIED
from tyndall_device.record.windows import complete_means
from tyndall_shared.channels import CHANNELS, CLIMATE
from tyndall_shared.errors import TyndallError
from tyndall_shared.files import replacing
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S

ORDER = tuple(dict.fromkeys(("pm25", *CLIMATE, *CHANNELS)))


def export(
    state_dir: Path,
    out: Path,
    *,
    minutes: bool = False,
    hour_start: int = 0,
    unverified: bool = False,
    simulated: bool = False,
) -> None:
    """Hours begin `hour_start` minutes after UTC's. Doubtful times need `unverified`."""
    simulated = simulated or not schema.store_path(state_dir, simulated=False).exists()
    path = schema.store_path(state_dir, simulated)
    if not path.exists():
        raise TyndallError(f"there is no record in {state_dir}; is --state-dir right?")
    if out.resolve().parent == path.resolve().parent and ".sqlite" in out.resolve().name:
        raise TyndallError(f"{out} would overwrite a record; choose another name")
    unit = "minutes" if minutes else "hours"
    try:
        with closing(schema.open_to_read(path)) as store, replacing(out) as scratch:
            rows = store.execute(_query(minutes, 60 * hour_start))
            written, left_out = _write(rows, scratch, unverified, simulated)
            doubts = f"; {left_out} with unverified times need --unverified" if left_out else ""
            if not written:
                raise TyndallError(f"{path} has no complete {unit} yet{doubts}")
    except sqlite3.Error as error:
        raise TyndallError(f"cannot read {path}: {error}") from error
    print(f"Wrote {written} {'simulated ' * simulated}{unit} to {out}{doubts}", file=sys.stderr)


def _query(minutes: bool, phase_s: int) -> str:
    if minutes:
        return f"SELECT time, stretch, {', '.join(ORDER)} FROM minutes ORDER BY time, id"
    if phase_s:
        return (
            f"SELECT (time - {phase_s}) / {HOUR_S} * {HOUR_S} + {phase_s} AS start, stretch, "
            f"{complete_means(ORDER)} FROM minutes GROUP BY start, stretch ORDER BY start"
        )
    return (
        f"SELECT time, stretch, {', '.join(ORDER)} FROM hours WHERE state != {SUPERSEDED} "
        "ORDER BY time, id"
    )


def _write(rows: sqlite3.Cursor, path: Path, unverified: bool, simulated: bool) -> tuple[int, int]:
    written = left_out = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(("time", *ORDER, "flags"))
        for time_s, stretch, *means in rows:
            if all(mean is None for mean in means):
                continue
            if stretch != VERIFIED and not unverified:
                left_out += 1
                continue
            raised = {Flag.CLOCK_UNVERIFIED: stretch != VERIFIED, Flag.SIMULATED: simulated}
            values = ("" if mean is None else round(mean, 4) for mean in means)
            table.writerow((stamp(time_s), *values, " ".join(f for f, up in raised.items() if up)))
            written += 1
    return written, left_out
