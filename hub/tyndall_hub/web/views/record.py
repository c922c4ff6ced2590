"""Who is asking, and the record as far as they may see it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta, timezone
from functools import cached_property
from typing import Literal, NamedTuple

import sqlalchemy as sa

from tyndall_hub import privacy
from tyndall_hub.config import Config
from tyndall_hub.languages import N_, Language
from tyndall_hub.ratings import Index
from tyndall_hub.store import Store, nodes, rollups, sites
from tyndall_hub.store.deployments import Deployments
from tyndall_hub.store.nodes import Node
from tyndall_hub.store.sites import Site
from tyndall_hub.web.views.base import NotFoundError, utc_datetime
from tyndall_shared.hours import DAY_S, HOUR_S

MAX_QUOTED_ID = 100


@dataclass(frozen=True)
class Visit:
    """One request. Whoever is not the `operator` is called a visitor."""

    store: Store
    config: Config
    now_s: int
    operator: bool
    index: Index
    language: Language
    # The answer is data for a program or a download, and not a page.
    api: bool

    @contextmanager
    def reading(self) -> Iterator["Record"]:
        with self.store.read() as db:
            yield Record(db, self)


class Subject(NamedTuple):
    """The site whose hours are asked for, or for the operator a node wherever it stood."""

    kind: Literal["site", "node"]
    key: int
    id: str
    name: str
    simulated: bool

    @classmethod
    def of(cls, it: Site | Node) -> "Subject":
        if isinstance(it, Site):
            return cls("site", it.key, it.id, it.name, it.simulated)
        return cls("node", it.key, it.id, it.name if it.site.id == it.id else it.id, it.simulated)

    @property
    def rollups(self) -> rollups.Rollups:
        return rollups.of_sites if self.kind == "site" else rollups.of_nodes


class Stay(NamedTuple):
    """A node's time at a site, from its first hour there to the end of its last."""

    node: Node
    site: int
    start_s: int
    end_s: int


@dataclass
class Record:
    """A visitor gets no hidden site from it, and no true place of an approximate one.

    A `Node` carries its true site and its secrets, so a view takes from it only what it names.
    """

    db: sa.Connection
    visit: Visit

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for node in nodes.every(self.db) if self._may_see(node.site)]

    @cached_property
    def deployments(self) -> Deployments:
        return Deployments(self.db)

    @cached_property
    def utc_offset_s(self) -> int:
        return rollups.utc_offset_s(self.db)

    @property
    def standard_time(self) -> timezone:
        return timezone(timedelta(seconds=self.utc_offset_s))

    @property
    def withholds_restricted(self) -> bool:
        """A provider that forbids passing its data on still lets pages show it."""
        return self.visit.api and not self.visit.operator

    @cached_property
    def restricted_nodes(self) -> set[int]:
        return set(self.db.scalars(sa.select(nodes.table.c.key).where(nodes.table.c.restricted)))

    @cached_property
    def restricted_sites(self) -> set[int]:
        """Those at which such a node ever stood."""
        stays = self.deployments if self.restricted_nodes else ()
        return {each.site for each in stays if each.node in self.restricted_nodes}

    def visible(self, some: Sequence[Site]) -> list[Site]:
        return list(some) if self.visit.operator else privacy.public_sites(some)

    def site(self, site_id: str) -> Site:
        """A hidden one gives a visitor the same answer as one that does not exist."""
        site = sites.find(self.db, site_id)
        if site is None or not self._may_see(site):
            message = N_("There is no site with the id “%(id)s”.")
            raise NotFoundError(message, id=site_id[:MAX_QUOTED_ID])
        return self.visible([site])[0]

    def node(self, node_id: str) -> Node:
        if self.visit.operator and (node := nodes.find(self.db, node_id)):
            return node
        message = N_("There is no node with the id “%(id)s”.")
        raise NotFoundError(message, id=node_id[:MAX_QUOTED_ID])

    def subjects(self, site_ids: Sequence[str], node_ids: Sequence[str] = ()) -> list[Subject]:
        """To a visitor, a node's id names the site with that id, where it stood unless moved."""
        found = [
            (nodes.find(self.db, each) if self.visit.operator else None) or self.site(each)
            for each in node_ids
        ]
        return list(dict.fromkeys(map(Subject.of, [*found, *map(self.site, site_ids)])))

    def nodes_ever_at(self, site: int) -> list[Node]:
        return nodes.with_keys(self.db, self.deployments.nodes_at([site]))

    def stays(self, subject: Subject) -> list[Stay]:
        """Those in which its hours were measured, the oldest first."""
        of_node = subject.kind == "node"
        keys = [subject.key] if of_node else self.deployments.nodes_at([subject.key])
        found = [
            Stay(node, each.site, max(each.start_s, first_s), min(each.end_s, last_s + HOUR_S))
            for node in nodes.with_keys(self.db, keys)
            if (first_s := node.first_hour_s) is not None and (last_s := node.last_hour_s)
            for each in self.deployments.of_node(node.key)
            if of_node or each.site == subject.key
        ]
        return sorted((each for each in found if each.start_s < each.end_s), key=lambda s: s[2:])

    def span_s(self, subjects: Sequence[Subject]) -> tuple[int, int] | None:
        """The start of their first hour and the end of their last."""
        stays = [stay for subject in subjects for stay in self.stays(subject)]
        return (min(s.start_s for s in stays), max(s.end_s for s in stays)) if stays else None

    def local_date(self, time_s: float) -> date:
        return utc_datetime(time_s + self.utc_offset_s).date()

    def day_start_s(self, day: date) -> int:
        return rollups.day_number(day) * DAY_S - self.utc_offset_s

    def _may_see(self, site: Site) -> bool:
        return self.visit.operator or privacy.is_public(site)
