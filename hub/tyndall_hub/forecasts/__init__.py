"""Each node's next 24 hours, and how good such forecasts have been."""

from tyndall_hub.forecasts.outlook import Outlook, current
from tyndall_hub.forecasts.scoring import RunningScore, score

__all__ = ["Outlook", "RunningScore", "current", "score"]
