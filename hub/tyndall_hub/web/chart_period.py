"""The stretch of time that a page's chart shows, and those before and after it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, get_args

from fastapi import Depends, Query

from tyndall_hub.store.nodes import Node
from tyndall_hub.times import PLAUSIBLE_TIMES_S
from tyndall_hub.web.views.base import utc_datetime
from tyndall_hub.web.views.history import MAX_HISTORY_DAYS
from tyndall_shared.hours import DAY_S, HOUR_S

ChartSpan = Literal["day", "week", "month", "year", "all"]
SPAN_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365, "all": MAX_HISTORY_DAYS}


@dataclass(frozen=True)
class ChartPeriod:
    name: ChartSpan
    start: datetime
    end: datetime
    # The ends of the neighbouring periods, where there is a record.
    earlier_s: int | None
    later_s: int | None
    choices = get_args(ChartSpan)


@dataclass(frozen=True)
class PeriodQuery:
    span: ChartSpan = "week"
    end: Annotated[int | None, Query(ge=PLAUSIBLE_TIMES_S.start, le=PLAUSIBLE_TIMES_S.stop)] = None

    def of(self, chosen: list[Node], now_s: float) -> ChartPeriod:
        """It ends now, or with the record if that ended over a period ago."""
        length_s = SPAN_DAYS[self.span] * DAY_S
        this_hour_s = int(now_s) // HOUR_S * HOUR_S
        first_s = min((each.first_hour_s for each in chosen if each.first_hour_s), default=None)
        last_s = max((each.last_hour_s for each in chosen if each.last_hour_s), default=None)
        ended = last_s and last_s < this_hour_s - (DAY_S if self.span == "all" else length_s)
        latest_s = last_s + HOUR_S if last_s and ended else this_hour_s
        end_s = latest_s if self.span == "all" else min(self.end or latest_s, latest_s)
        start_s = end_s - length_s
        if self.span == "all":
            start_s = max(start_s, min(first_s or end_s, end_s - DAY_S))
        earlier = self.span != "all" and first_s is not None and first_s < start_s
        return ChartPeriod(
            self.span,
            utc_datetime(start_s),
            utc_datetime(end_s),
            start_s if earlier else None,
            end_s + length_s if end_s < latest_s else None,
        )


PeriodQueryDep = Annotated[PeriodQuery, Depends()]
