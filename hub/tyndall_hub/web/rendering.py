"""Turning a template into a response, with what the frame of every page needs."""

from datetime import UTC
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from tyndall_hub.store import nodes
from tyndall_hub.web import formatting
from tyndall_hub.web.dependencies import INDEX_COOKIE, Dashboard
from tyndall_hub.web.views import flags, indices
from tyndall_hub.web.views.base import utc_datetime
from tyndall_shared import __version__

YEAR_S = 365 * 86_400


def url(path: str, /, **parameters: Any) -> str:
    """Relative, like every address in the pages, so that a proxy may serve them under any path."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True)}"


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(formatting.FILTERS, explain=flags.explain, utc_datetime=utc_datetime)
templates.globals.update(
    url=url, version=__version__, indices=indices.INDICES, sensitive=indices.SENSITIVE
)


def render(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    dashboard: Dashboard = request.app.state.dashboard
    if status == 200:
        with dashboard.store.read() as db:
            values |= {"zone": dashboard.zone(db), "simulated": nodes.all_simulated(db)}
    query = {key: request.query_params.getlist(key) for key in request.query_params}

    def here(**changes: Any) -> str:
        """This page with some parameters changed, or dropped by None."""
        return url("", **query | {"index": None} | changes)

    frame = {
        "settings": dashboard.config.web,
        "now": utc_datetime(int(dashboard.clock())),
        "here": here,
        "root": "../" * (request.url.path.count("/") - 1),
        "zone": UTC,
        "index": None,
        "simulated": False,
    }
    response = HTMLResponse(templates.get_template(name).render(frame | values), status)
    if (chosen := request.query_params.get("index")) in indices.INDICES:
        response.set_cookie(INDEX_COOKIE, str(chosen), max_age=YEAR_S, httponly=True)
    return response
