"""The base of every model, the errors of a request, and conversions from the store's values."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar

import numpy as np
import sqlalchemy as sa
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from tyndall_hub.store import nodes
from tyndall_shared.errors import TyndallError

# A field's docstring becomes its description in the OpenAPI document.
DOCUMENTED = ConfigDict(use_attribute_docstrings=True)


class View(BaseModel):
    """Rows that come by the thousand are dataclasses instead, which are far quicker to make."""

    model_config = DOCUMENTED


class QueryError(TyndallError):
    """A request that is inconsistent, or asks for more than one answer may hold."""


class NotFoundError(TyndallError):
    pass


def find_node(db: sa.Connection, node_id: str) -> nodes.Node:
    if node := nodes.find(db, node_id):
        return node
    raise NotFoundError(f"There is no sensor with the id “{node_id[:100]}”.")


class _MaybeSimulated(Protocol):
    @property
    def simulated(self) -> bool: ...


_Row = TypeVar("_Row", bound=_MaybeSimulated)


def real_if_any(rows: Sequence[_Row]) -> Sequence[_Row]:
    """Simulated nodes speak for a network only when it has no others."""
    return [row for row in rows if not row.simulated] or rows


def utc_datetime(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def unix_s(time: datetime) -> int:
    """Unix time. A time without an offset is in UTC."""
    return math.floor(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def number(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else round(value, 2)


def numbers(values: ArrayLike, decimals: int = 2) -> list[Any]:
    """Lists of the array's shape, with None where a value is missing."""
    rounded = np.round(np.asarray(values, float), decimals)
    nested: list[Any] = np.where(np.isnan(rounded), np.array(None), rounded).tolist()
    return nested
