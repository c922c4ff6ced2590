"""The MQTT topics of a node. Each is `tyndall/<node id>/<name>`."""

import re
from collections.abc import Callable
from enum import StrEnum

ROOT = "tyndall"
# An id is one level of a topic, where / + and # have meanings.
NODE_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
# A simulation adds this to its default id, to keep off the topics of a real node.
SIMULATION_SUFFIX = "-simulated"

# The payloads of `status`.
ONLINE, OFFLINE = b"online", b"offline"

# Takes a topic, a payload, and whether to retain it.
Publish = Callable[[str, bytes, bool], None]


class Topic(StrEnum):
    # From the node
    STATUS = "status"
    STATE = "state"
    HOURLY = "hourly"
    HEALTH = "health"
    FORECAST = "forecast"
    RESENT = "resent"
    DOCTOR = "doctor"
    # To the node
    RESEND = "resend"

    def of(self, node_id: str) -> str:
        """The topic of one node, or with "+" the filter for all nodes."""
        return f"{ROOT}/{node_id}/{self}"


def parse(topic: str) -> tuple[str, Topic] | None:
    """The node id and the kind of a topic, or None if it is not one of a node's."""
    try:
        root, node_id, name = topic.split("/", 2)
        kind = Topic(name)
    except ValueError:
        return None
    return (node_id, kind) if root == ROOT and NODE_ID.fullmatch(node_id) else None
