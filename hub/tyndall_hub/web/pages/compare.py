"""Several nodes on one chart."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from tyndall_hub.store import nodes
from tyndall_hub.web.chart_period import PeriodQueryDep
from tyndall_hub.web.dependencies import DashboardDep, IndexDep
from tyndall_hub.web.listing import by_name
from tyndall_hub.web.parameters import NodeIds
from tyndall_hub.web.rendering import render, url
from tyndall_hub.web.views.base import find_node, real_if_any, unix_s
from tyndall_hub.web.views.history import MAX_COMPARED, history
from tyndall_hub.web.views.present import present


def page(
    request: Request,
    dashboard: DashboardDep,
    index: IndexDep,
    query: PeriodQueryDep,
    node: NodeIds = [],  # noqa: B006  FastAPI copies it.
) -> Response:
    if not node and (suggested := _worst_middle_and_best(dashboard, index)):
        # In the address, so that the choice stays put while the page updates.
        return RedirectResponse(url("compare", span=query.span, node=suggested))
    now_s, ids = dashboard.clock(), dict.fromkeys(node)
    with dashboard.store.read() as db:
        chosen = [find_node(db, each) for each in ids]
        others = sorted((each for each in nodes.every(db) if each.id not in ids), key=by_name)
        period = query.of(chosen, now_s)
        past = history(db, chosen, unix_s(period.start), unix_s(period.end)) if chosen else None
    return render(
        request,
        "compare.html",
        index=index,
        chosen=chosen,
        others=others,
        most=MAX_COMPARED,
        period=period,
        step=past and past.step,
        statistics=past and [series.statistics() for series in past.nodes],
    )


def _worst_middle_and_best(dashboard: DashboardDep, index: IndexDep) -> list[str]:
    every = real_if_any(present(dashboard.store, index, dashboard.clock()))
    ranked = [each for each in every if each.level is not None] or every
    return list(dict.fromkeys(ranked[place].id for place in (0, len(ranked) // 2, -1) if ranked))
