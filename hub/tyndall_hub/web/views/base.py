"""The base of every model, the errors of a request, and conversions from the store's values."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer

from tyndall_hub.languages import Language
from tyndall_shared.errors import TyndallError

# A field's docstring becomes its description in the OpenAPI document.
DOCUMENTED = ConfigDict(use_attribute_docstrings=True)


class View(BaseModel):
    """Rows that come by the thousand are dataclasses instead, which are far quicker to make."""

    model_config = DOCUMENTED


class QueryError(TyndallError):
    """A request that is inconsistent, or asks for more than one answer may hold."""

    status = 422

    def __init__(self, message: str, **values: object) -> None:
        super().__init__(message % values)
        self._message, self._values = message, values

    def translated(self, language: Language) -> str:
        return language.gettext(self._message) % self._values


class NotFoundError(QueryError):
    status = 404


class SignInError(QueryError):
    status = 401


class _MaybeSimulated(Protocol):
    @property
    def simulated(self) -> bool: ...


_Row = TypeVar("_Row", bound=_MaybeSimulated)


def real_if_any(rows: Sequence[_Row]) -> Sequence[_Row]:
    """Simulated sites speak for a network only when it has no others."""
    return [row for row in rows if not row.simulated] or rows


def utc_datetime(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def unix_s(time: datetime) -> int:
    """Unix time. A time without an offset is in UTC."""
    return math.floor(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def number(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def _to_hundredths(value: float | None) -> float | None:
    return None if value is None else round(value, 2)


# The API rounds it, and a page gets it whole. Rounded twice, 37.349 would show as 37.4.
Number = Annotated[float | None, PlainSerializer(_to_hundredths)]


def numbers(values: ArrayLike) -> list[Any]:
    """Lists of the array's shape, with None where a value is missing."""
    array = np.asarray(values, float)
    nested: list[Any] = np.where(np.isnan(array), np.array(None), array).tolist()
    return nested


def for_api(values: ArrayLike) -> list[Any]:
    return numbers(np.round(np.asarray(values, float), 2))


def for_chart(values: ArrayLike) -> list[Any]:
    """With the digits that a chart shows, and no more."""
    array: NDArray[np.float64] = np.asarray(values, float)
    return numbers(np.where(array < 100, array.round(1), array.round()))
