"""Progress bars, drawn only where someone is watching."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

Step = TypeVar("Step")

_console = Console(stderr=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeElapsedColumn(),
    TimeRemainingColumn(),
    console=_console,
    transient=True,
    disable=not (_console.is_terminal or _console.is_jupyter),
)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterator[Step]:
    """Yield the steps under a bar of their own, below any bars that are already running."""
    task = _bars.add_task(description)
    _bars.start()
    try:
        yield from _bars.track(steps, total=total, task_id=task)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks and not _bars.disable:
            _bars.stop()
