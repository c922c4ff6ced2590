"""Checks of the API's arguments, which the command line makes by itself."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TypeVar

from tyndall_shared.errors import TyndallError

Choice = TypeVar("Choice", bound=StrEnum)


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise TyndallError(f"{name} must be from {low:,} to {high:,}, not {value}")


def check_seed(seed: int) -> None:
    check_range("seed", seed, 0, 2**31)


def as_choices(names: Sequence[str], kind: type[Choice]) -> list[Choice]:
    for name in names:
        if name not in list(kind):
            raise TyndallError(
                f"no {kind.__name__.lower()} {name!r}; choose from {', '.join(kind)}"
            )
    return [kind(name) for name in names]
