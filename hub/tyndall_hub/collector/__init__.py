"""From the broker to the store: every hour exactly once, and each node's newest reports."""

from tyndall_hub.collector.loop import Collector

__all__ = ["Collector"]
