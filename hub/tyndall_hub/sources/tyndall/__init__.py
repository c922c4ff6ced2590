"""Our own nodes, from the broker to the store: every hour once, and each one's newest reports."""

from tyndall_hub.sources.tyndall.collector import Collector

__all__ = ["Collector"]
