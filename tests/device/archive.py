"""A subscriber that wants every hour, and asks for its gaps as docs/reference/topics.md says."""

import json

from tests.broker import until


class Archive:
    def __init__(self, broker):
        self.broker = broker
        # (time, whether it is unverified) → raw PM2.5
        self.hours = {}
        self.corrected = self.requests = 0
        # The node's `record` when this was last known to have all of it.
        self._complete = {"last": None, "hours": 0, "unverified_hours": 0}
        self._heard = self._asked = None

    def connect(self):
        self._heard, self._asked = self.broker.subscribe("tyndall/test/#"), None

    def disconnect(self):
        """What it had not read by then is lost."""
        if self._heard:
            self._heard.close()
            self._heard = None

    def read(self):
        while self._heard and self._heard.messages:
            message = self._heard.messages.pop(0)
            name = message.topic.rpartition("/")[2]
            if name in ("hourly", "health", "resent"):
                getattr(self, f"_on_{name}")(json.loads(message.payload))
            elif name == "status":
                self._asked = None  # A node that was offline has not seen the request.

    def drain(self):
        """Wait until the broker has passed on everything that it acknowledged."""
        self._heard.client.publish("tyndall/test/drained", "", qos=1)
        until(lambda: self._heard.texts("drained"))
        self.read()

    def _on_hourly(self, hour):
        unverified = "clock_unverified" in hour["flags"]
        self.corrected += "time_corrected" in hour["flags"]
        for time in hour["replaces"]:
            self.hours.pop((time, not unverified), None)
        self.hours[hour["time"], unverified] = hour["pm25_raw"]

    def _on_health(self, health):
        record, known = health["record"], self._complete
        if self._asked or record == known:
            return
        new = sum((known["last"] or "") < time <= (record["last"] or "") for time in self._times())
        same_unverified = record["unverified_hours"] == known["unverified_hours"]
        if same_unverified and new == record["hours"] - known["hours"]:
            self._complete = record
            return
        self._asked, self.requests = record, self.requests + 1
        request = json.dumps({"from": known["last"], "id": str(self.requests)})
        self._heard.client.publish("tyndall/test/resend", request, qos=1)

    def _on_resent(self, answer):
        if self._asked and answer["id"] == str(self.requests):
            held = sum(time >= (answer["from"] or "") for time in self._times())
            if answer["status"] == "done" and held >= answer["hours"]:
                self._complete = self._asked
            self._asked = None

    def _times(self):
        return (time for time, unverified in self.hours if not unverified)
