"""Checks of the API's arguments, and errors that name those instead of a command's options."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import msgspec
import numpy as np

from tyndall_shared.errors import TyndallError
from tyndall_tables.readers.options import ReadOptions

Choice = TypeVar("Choice", bound=StrEnum)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# msgspec checks an argument of one of these types. It also makes `ReadOptions` of a dict.
_PLAIN = (bool, int, float, str, int | None, float | None, str | None, ReadOptions)
_READING = {field.name for field in fields(ReadOptions)}
_OPTION = re.compile(r"(?<![\w/.-])--([a-z][a-z-]*[a-z])")


class CallError(TyndallError):
    """Bad input to a function of the API. `for_commands` words it for the command line."""

    def __init__(self, message: str, for_commands: str | None = None) -> None:
        super().__init__(message)
        self.for_commands = for_commands or message


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a wrong call of the function a `TyndallError` that names the argument."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            call = signature.bind(*positional, **named)
        except TypeError as error:
            taken = ", ".join(signature.parameters)
            raise CallError(f"{function.__name__}: {error}; it takes {taken}") from None
        for name, value in call.arguments.items():
            if (kind := signature.parameters[name].annotation) in _PLAIN:
                call.arguments[name] = _converted(name, value, kind)
        try:
            return function(*call.args, **call.kwargs)
        except TyndallError as error:
            if isinstance(error, CallError) or not _OPTION.search(message := str(error)):
                raise
            raise CallError(_OPTION.sub(_as_argument, message), message) from None

    return checked


def _converted(name: str, value: Any, kind: Any) -> Any:
    if isinstance(value, dict) and kind is ReadOptions and (unknown := set(value) - _READING):
        raise CallError(f"`{name}` has no field {min(map(str, unknown))!r}")
    if isinstance(value, ReadOptions | StrEnum) and kind in (ReadOptions, str):
        return value
    try:
        return msgspec.convert(value.item() if isinstance(value, np.generic) else value, kind)
    except msgspec.ValidationError as error:
        raise CallError(f"`{name}` cannot be {value!r:.60}: {error}") from None


def _as_argument(option: re.Match[str]) -> str:
    name = option[1].replace("-", "_")
    if (field := name.removeprefix("reference_")) in _READING:
        return f"ReadOptions.{field}" if field == name else f"reference_options.{field}"
    return "insist=True" if name == "insist" else f"`{name}`"


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise TyndallError(f"{name} must be from {low:,} to {high:,}, not {value}")


def check_seed(seed: int) -> None:
    check_range("seed", seed, 0, 2**31)


def as_choices(names: Sequence[str], kind: type[Choice]) -> list[Choice]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in list(kind):
            raise TyndallError(
                f"no {kind.__name__.lower()} {name!r}; choose from {', '.join(kind)}"
            )
    return [kind(name) for name in names]
