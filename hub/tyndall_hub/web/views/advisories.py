"""The advisories that are in force at public sites."""

from datetime import datetime

from tyndall_hub import advisories
from tyndall_hub.web.views.base import Number, View, utc_datetime
from tyndall_hub.web.views.record import Record


class Advisory(View):
    """A site at which the air has turned bad, and has not been given the all-clear."""

    site: str
    name: str
    since: datetime
    pm25: Number
    """The value that the last message gave, in µg/m³."""


def in_force(record: Record) -> list[Advisory]:
    """One for each site, the oldest first."""
    found: dict[int, Advisory] = {}
    for each in sorted(
        advisories.in_force(record.db, record.visit.config), key=lambda a: a.since_s
    ):
        site, since = each.site, utc_datetime(each.since_s)
        found.setdefault(
            site.key, Advisory(site=site.id, name=site.name, since=since, pm25=each.pm25)
        )
    return list(found.values())
