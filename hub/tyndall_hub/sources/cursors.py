"""How much of each sensor's or station's history has been fetched."""

from collections.abc import Callable, Iterator

from tyndall_hub.store.source_status import Span


class Cursors:
    """`spans` has one unbroken time for each subject. `changed` are those yet to be stored."""

    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        self.changed: dict[str, Span] = {}
        # A long history is fetched in turns, between which the present is asked for.
        self.turn_is_over: Callable[[], bool] = lambda: False

    def missing(self, subject: str, start_s: int, end_s: int, step_s: int) -> Iterator[Span]:
        """The pieces since the last fetch up to `end_s`, and then those back to `start_s`.

        A piece counts as fetched when the next is asked for, so one that fails comes again.
        """
        if subject not in self.spans:
            self.extend(subject, end_s, end_s)
        while not self.turn_is_over():
            span = self.spans[subject]
            if span.end_s < end_s:
                piece = Span(span.end_s, min(span.end_s + step_s, end_s))
            elif span.start_s > start_s:
                piece = Span(max(span.start_s - step_s, start_s), span.start_s)
            else:
                return
            yield piece
            self.extend(subject, *piece)

    def extend(self, subject: str, start_s: int, end_s: int) -> None:
        """Count that time as fetched, unless a gap would be left."""
        span = self.spans.get(subject, Span(start_s, end_s))
        if start_s <= span.end_s and end_s >= span.start_s:
            span = Span(min(span.start_s, start_s), max(span.end_s, end_s))
            if span != self.spans.get(subject):
                self.spans[subject] = self.changed[subject] = span
