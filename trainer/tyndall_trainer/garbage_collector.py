"""A setting for the processes that Tyndall starts. A user's own program is left as it is."""

import atexit
import gc


def collect_seldom() -> None:
    """Searching TensorFlow's lasting objects for cycles doubles the time to start and to exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
