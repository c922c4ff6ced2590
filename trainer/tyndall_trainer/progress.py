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
    # Rich can redraw in a notebook only with ipywidgets, and warns without them.
    disable=not _console.is_terminal or _console.is_jupyter,
)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterator[Step]:
    """Yield the steps under a bar of their own, below any bars that are already running."""
    task = _bars.add_task(description)
    _bars.start()
    try:
        tracked = _bars.track(steps, total=total, task_id=task)
        yield from _in_notebook(tracked) if _console.is_jupyter else tracked
    finally:
        _bars.remove_task(task)
        if not _bars.tasks and not _bars.disable:
            _bars.stop()


def _in_notebook(steps: Iterable[Step]) -> Iterator[Step]:
    from IPython.display import display

    output = display(_bars.get_renderable(), display_id=True)
    try:
        for step in steps:
            output.update(_bars.get_renderable())
            yield step
    finally:
        output.update({"text/plain": ""}, raw=True)
