"""openSenseMap takes values with their times, so an outage is made up afterwards."""

from collections.abc import Sequence

from tyndall_device.config import OpenSenseMapSettings
from tyndall_device.sharing.uploader import SharedMinute, post_json
from tyndall_shared.hours import MINUTE_S, stamp
from tyndall_shared.settings import read_secret

TOKEN_CREDENTIAL = "opensensemap-token"
MAX_VALUES = 2500


class OpenSenseMap:
    name = "openSenseMap"
    min_minutes = 1

    def __init__(self, settings: OpenSenseMapSettings) -> None:
        self.max_minutes = MAX_VALUES // len(settings.sensors)
        self._settings = settings

    def upload(self, minutes: Sequence[SharedMinute], now: float) -> None:
        settings, values = self._settings, []
        for minute in minutes:
            if minute.start_s is not None:
                time = {"createdAt": stamp(minute.start_s + MINUTE_S)}
            elif now - minute.taken_at < MINUTE_S:
                time = {}  # The server's own time is then right.
            else:
                continue
            values += [
                {"sensor": sensor_id, "value": f"{minute.means[channel]:.2f}", **time}
                for channel, sensor_id in settings.sensors.items()
                if channel in minute.means
            ]
        if values:
            token = read_secret(settings.token_file, TOKEN_CREDENTIAL)
            url = f"{settings.url.rstrip('/')}/boxes/{settings.box_id}/data"
            headers = {"Authorization": token.strip()} if token else {}
            post_json(url, values, headers, "check the token, box_id and the sensors' ids")
