"""Putting a file's own text, and our counts, into messages of one line."""

from collections.abc import Iterable
from datetime import UTC, datetime

MAX_QUOTE_CHARACTERS = 80
MAX_LISTED = 12


def quoted(text: object) -> str:
    """Text from a file, with line breaks and terminal escapes made harmless."""
    text = str(text)
    return repr(text if len(text) <= MAX_QUOTE_CHARACTERS else text[:MAX_QUOTE_CHARACTERS] + "…")


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(text))


def listed(texts: Iterable[object]) -> str:
    items = [quoted(text) for text in texts]
    more = len(items) - MAX_LISTED
    return ", ".join(items[:MAX_LISTED]) + (f" and {more} more" if more > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:.3g} h"
    return f"{seconds / 60:.3g} min" if seconds >= 60 else f"{seconds:.3g} s"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
