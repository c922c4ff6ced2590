"""What every request needs: the store, the settings, the clock and the viewer's index."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, Query, Request

from tyndall_hub.config import Config
from tyndall_hub.store import Store, rollups
from tyndall_hub.web.views.indices import INDICES, Index, IndexName

INDEX_COOKIE = "tyndall-index"


@dataclass(frozen=True)
class Dashboard:
    store: Store
    config: Config
    clock: Callable[[], float]

    def zone(self, db: sa.Connection) -> tzinfo:
        """The network's own clock time."""
        return rollups.clock_zone(db)


async def _dashboard(request: Request) -> Dashboard:
    dashboard: Dashboard = request.app.state.dashboard
    return dashboard


DashboardDep = Annotated[Dashboard, Depends(_dashboard)]


async def _index(
    request: Request,
    dashboard: DashboardDep,
    index: Annotated[IndexName | None, Query(description="us or eu.")] = None,
) -> Index:
    remembered = request.cookies.get(INDEX_COOKIE, "")
    return INDICES.get(index or remembered, INDICES[dashboard.config.web.index])


IndexDep = Annotated[Index, Depends(_index)]
