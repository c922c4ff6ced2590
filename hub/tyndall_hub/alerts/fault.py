"""Fault: a problem that a node itself reports."""

from tyndall_hub.store.alerts import AlertKind, StoredAlert
from tyndall_hub.store.nodes import Node
from tyndall_shared.flags import Flag
from tyndall_shared.hours import HOUR_S
from tyndall_shared.text import printable

# A fault must stay away for this long, so that one which comes and goes is one alert.
FAULT_CLEAR_S = HOUR_S // 2
# The part of a node whose faults spoil its values. Without the others, its flags and interval tell.
SENSOR = "sps30"
SYNTHETIC_PROBLEM = "it was fitted to made-up data; install one fitted to real air, or `builtin`"
MAX_PROBLEMS, MAX_PROBLEM_CHARACTERS = 10, 300


def check_node(node: Node, current: StoredAlert | None, now_s: int) -> list[StoredAlert]:
    """The alert that arises, changes or clears now, given the node's `current` open one."""
    reported = list((node.health or {}).get("problems", {}).items())[:MAX_PROBLEMS]
    synthetic = not node.simulated and Flag.SYNTHETIC_MODEL in (node.state or {}).get("flags", ())
    if synthetic:
        reported.append(("calibration model", SYNTHETIC_PROBLEM))
    if problems := {_plain(part): _plain(problem) for part, problem in reported}:
        alert = current or StoredAlert(node.key, AlertKind.FAULT, now_s, now_s)
        alert.details = {"problems": problems, "seen_s": now_s}
        alert.in_doubt |= synthetic or any(part.lower() == SENSOR for part in problems)
        return [alert]
    if current and now_s - current.details["seen_s"] >= FAULT_CLEAR_S:
        current.cleared_s = now_s
        return [current]
    return []


def _plain(text: str) -> str:
    return printable(text[:MAX_PROBLEM_CHARACTERS])
