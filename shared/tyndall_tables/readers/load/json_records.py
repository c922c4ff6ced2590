"""JSON: the node's saved `hourly` messages, one to a line, or a list of records."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.load.header import Header
from tyndall_tables.readers.load.raw_table import NO_TABLE, RawTable, in_memory

MAX_JSON_DEPTH, MAX_JSON_KEYS = 8, 200
TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels"
# `mosquitto_sub -v` puts the topic first.
TOPIC = re.compile(r"[^\s{]\S*/(?P<node>[^/\s]+)/(?P<kind>\w+) (?P<payload>.*)")
JSON_OPENING = re.compile(r'\s*(?:\S+/\S+ )?(?:\[\s*)*\{\s*"|\s*\S+/status (?:on|off)line$', re.M)


def load_json(text: str) -> RawTable:
    try:
        records = [dict(_flattened(record)) for record in _json_records(text)]
    except RecursionError as error:
        raise TyndallError(TOO_DEEP) from error
    # The node's `state` is a mean of the last 60 minutes, given anew each minute.
    hourly = [record for record in records if "last_minute.pm25" not in record]
    if records and not hourly:
        raise TyndallError("it holds `state` messages, which are running means; save `hourly` ones")
    names = tuple({name: None for record in hourly for name in record})
    if not names:
        raise TyndallError(NO_TABLE)
    if len(names) > MAX_JSON_KEYS:
        raise TyndallError(f"its records have more than the limit of {MAX_JSON_KEYS} keys")
    return in_memory(Header(names), [[each.get(name, "") for name in names] for each in hourly])


def _json_records(text: str) -> Iterator[dict[str, Any]]:
    with suppress(TypeError, ValueError):  # Then it is JSON Lines.
        document = json.loads(text)
        if isinstance(document, dict) and {"fields", "data"} <= document.keys():  # PurpleAir's API.
            document = [dict(zip(document["fields"], row, strict=True)) for row in document["data"]]
        values = document.values() if isinstance(document, dict) else [document]
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        yield from (each for each in max(lists, key=len, default=[document]) if type(each) is dict)
        return
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        topic = TOPIC.match(line)
        if not line.strip() or (topic and topic["kind"] != "hourly"):
            continue
        try:
            record = json.loads(topic["payload"] if topic else line)
        except ValueError as error:
            if number == len(lines) > 1:  # The subscriber was stopped in mid-line.
                return
            raise TyndallError(f"line {number} is not JSON") from error
        if isinstance(record, dict):
            yield record | ({"node": topic["node"]} if topic else {})


def _flattened(record: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    if len(path) >= MAX_JSON_DEPTH:
        raise TyndallError(TOO_DEEP)
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, (*path, key))
        else:
            items = value if isinstance(value, list) else [value]
            yield ".".join((*path, key)), " ".join(str(item) for item in items if item is not None)
