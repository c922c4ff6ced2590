"""Summaries by local day, month, quarter, year or period, within the size of one answer."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from pydantic import with_config

from tyndall_hub.languages import N_
from tyndall_hub.summaries import Unit, sites_to_list, summarise
from tyndall_hub.web.views.base import DOCUMENTED, QueryError, for_api, numbers
from tyndall_hub.web.views.record import Record, Subject

MAX_ROWS = 12_000


@with_config(DOCUMENTED)
@dataclass(slots=True)
class Summary:
    """One site over one period. Concentrations are in µg/m³."""

    node: str
    """The id of the site, or of the node that the operator asked for."""
    name: str
    simulated: bool
    date: datetime.date
    """The period's first day, in the network's standard time."""
    hours: int
    completeness: float
    """The share of the period's hours so far that have a value."""
    complete: bool
    """At least 75 % of the whole period was measured, so `mean` represents it."""
    mean: float | None
    highest_hour: float | None
    highest_day: float | None
    complete_days: int
    over_who: int | None
    """Days over the WHO's guideline of 15. Null, like the next two, if no hour was measured."""
    over_us: int | None
    """Days over the US standard of 35."""
    over_eu: int | None
    """Days over the EU's limit of 25, which applies from 2030."""
    doubtful: bool
    """Either of the next two."""
    in_doubt: bool
    """Some hours were measured under an alert. They count."""
    excluded: bool
    """The operator excluded some hours. They do not count."""
    last_date: datetime.date


def every_site(record: Record) -> list[Subject]:
    return [Subject.of(site) for site in record.visible(sites_to_list(record.db))]


def summaries(
    record: Record, chosen: Sequence[Subject], unit: Unit, first: datetime.date, last: datetime.date
) -> list[Summary]:
    if last < first:
        raise QueryError(N_("The last day must not come before the first."))
    # Whatever is longer than a day is added up from its months.
    months = 12 * (last.year - first.year) + last.month - first.month + 1
    rows = (last - first).days + 1 if unit == "day" else months
    if len(chosen) * rows > MAX_ROWS and rows > (1 if unit in ("day", "month") else 12):
        raise QueryError(N_("That is too much for one request. Ask for fewer sites or less time."))
    if record.withholds_restricted:
        withheld = _restricted_sites(record, first, last)
        chosen = [each for each in chosen if each.key not in withheld]
    of_kinds = ([each for each in chosen if each.kind == kind] for kind in ("node", "site"))
    return [row for some in of_kinds if some for row in _rows(record, some, unit, first, last)]


def _restricted_sites(record: Record, first: datetime.date, last: datetime.date) -> set[int]:
    """Those whose figures may rest on a restricted node's hours, in the years of those days."""
    start_s = record.day_start_s(datetime.date(first.year, 1, 1))
    end_s = record.day_start_s(datetime.date(last.year + 1, 1, 1))
    stays = record.deployments.between(start_s, end_s) if record.restricted_nodes else ()
    return {each.site for each in stays if each.node in record.restricted_nodes}


def _rows(
    record: Record, chosen: Sequence[Subject], unit: Unit, first: datetime.date, last: datetime.date
) -> list[Summary]:
    by_key, of = {each.key: each for each in chosen}, chosen[0].rollups
    table = summarise(record.db, of, by_key, unit, first, last, record.visit.now_s)
    columns: dict[str, list[Any]] = {}
    for name in ("date", "last_date"):
        columns[name] = table.pop(name).to_numpy("datetime64[D]").tolist()
    for name in ("mean", "highest_hour", "highest_day"):
        columns[name] = (for_api if record.visit.api else numbers)(table.pop(name))
    for name in ("over_who", "over_us", "over_eu"):
        columns[name] = np.where(table["hours"] > 0, table.pop(name), np.array(None)).tolist()
    if record.visit.api:
        table["completeness"] = table["completeness"].round(4)
    owners = [by_key[key] for key in table.pop(of.subject).tolist()]
    columns |= {str(name): values.tolist() for name, values in table.items()}
    columns["node"] = [each.id for each in owners]
    columns["name"] = [each.name for each in owners]
    columns["simulated"] = [each.simulated for each in owners]
    return list(map(Summary, *(columns[field.name] for field in fields(Summary))))
