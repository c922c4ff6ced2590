"""OpenAQ and Open-Meteo on loopback, keeping to their documented contracts with invented values."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import compress
from urllib.parse import parse_qsl, urlsplit

HOUR = timedelta(hours=1)
OPENAQ_KEY = "0123456789abcdef" * 4


@dataclass
class Service:
    """`failures` holds a (status, body) to answer in place of each next request, or None."""

    url: str = ""
    requests: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)


@contextmanager
def serving(service, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            query = dict(parse_qsl(address.query))
            service.requests.append((address.path, query))
            failure = service.failures.pop(0) if service.failures else None
            status, body = failure or service.answer(address.path, query, self.headers)
            text = body if isinstance(body, str | bytes) else json.dumps(body)
            content = text if isinstance(text, bytes) else text.encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **service.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        service.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            server.shutdown()


@dataclass
class OpenMeteoService(Service):
    """A variable is the hour of its stamp; 100 more in a forecast of the day before."""

    day_ahead_from: datetime = datetime(2024, 1, 1, tzinfo=UTC)
    today: datetime | None = None

    def answer(self, path, query, headers):
        if "start_date" in query:
            first, last = (_time(query[key] + "T00:00Z") for key in ("start_date", "end_date"))
            days = (last - first).days + 1
        else:
            today = self.today or _time(f"{datetime.now(UTC):%F}T00:00Z")
            first = today - timedelta(days=int(query["past_days"]))
            days = int(query["past_days"]) + int(query["forecast_days"])
        names = query["hourly"].split(",")
        if int(query.get("forecast_days", 0)) > 16 or any("height_prev" in n for n in names):
            return 400, {"error": True, "reason": "Invalid value"}
        times = [first + n * HOUR for n in range(24 * days)]
        unix = query.get("timeformat") == "unixtime"
        hourly = {"time": [int(t.timestamp()) if unix else f"{t:%FT%R}" for t in times]}
        hourly |= {name: [self._value(name, t, query) for t in times] for name in names}
        places = [{"latitude": float(x), "hourly": hourly} for x in query["latitude"].split(",")]
        return 200, places if len(places) > 1 else places[0]

    def _value(self, name, time, query):
        if name.endswith("_previous_day1"):
            return 100 + time.hour if time >= self.day_ahead_from else None
        in_kmh = name == "wind_speed_10m" and query.get("wind_speed_unit") != "ms"
        return time.hour * (3.6 if in_kmh else 1)


@dataclass
class Monitor:
    name: str
    place: tuple
    values: dict  # By the hour's start.
    flagged: tuple = ()
    incomplete: tuple = ()
    hours_in_mean: int = 1
    licence: int = 1  # The others forbid redistribution.


@dataclass
class OpenAQService(Service):
    """Locations are numbered from 1 in the order of `monitors`, and their sensors from 11."""

    monitors: list = field(default_factory=list)

    def answer(self, path, query, headers):
        if headers["X-API-Key"] != OPENAQ_KEY:
            return 401, {"detail": "Invalid credentials"}
        limit, page = int(query.get("limit", 100)), int(query.get("page", 1))
        if limit > 1000 or int(query.get("radius", 0)) > 25_000:
            return 422, {"detail": "Invalid parameters"}
        subject, _, number = path.removeprefix("/v3/").partition("/")
        if subject == "locations":
            rows = [_location(n, each) for n, each in enumerate(self.monitors, 1)]
            if "bbox" in query and "coordinates" in query:
                return 422, {"detail": "Cannot pass both bounding box and coordinate/radius query"}
            if "bbox" in query:
                west, south, east, north = map(float, query["bbox"].split(","))
                inside = (
                    south < m.place[0] < north and west < m.place[1] < east for m in self.monitors
                )
                rows = list(compress(rows, inside))
            if number and not (rows := [row for row in rows if row["id"] == int(number)]):
                return 404, {"detail": "Location not found"}
        elif subject == "licenses":
            rows = [{"id": int(number), "redistributionAllowed": number == "1"}]
        else:
            monitor = self.monitors[int(path.removeprefix("/v3/sensors/").split("/hours")[0]) - 11]
            after, until = _time(query["datetime_from"]), _time(query["datetime_to"])
            rows = [_hour(t, monitor) for t in sorted(monitor.values) if after < t + HOUR <= until]
        rows = rows[(page - 1) * limit :][:limit]
        found = f">{limit}" if len(rows) == limit else len(rows)
        meta = {"name": "openaq-api", "website": "/", "page": page, "limit": limit, "found": found}
        return 200, {"meta": meta, "results": rows}


@contextmanager
def openaq_serving(monitors, folder, monkeypatch):
    """Point the trainer at these monitors. A key needs HTTPS, so make a certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    limits = {"x-ratelimit-limit": 60, "x-ratelimit-remaining": 59, "x-ratelimit-reset": 1}
    with serving(OpenAQService(monitors=monitors, headers=limits), tls) as service:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setenv("TYNDALL_OPENAQ_URL", f"{service.url}/v3")
        monkeypatch.setenv("OPENAQ_API_KEY", OPENAQ_KEY)
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield service


def _time(text):
    return datetime.fromisoformat(text)


def _stamp(time):
    return {"utc": f"{time:%FT%TZ}", "local": time.isoformat()}


def _parameter(number, name):
    return {"id": number, "name": name, "units": "µg/m³", "displayName": name.upper()}


def _location(number, monitor):
    agency = {"id": 1, "name": "Example Air Agency"}
    attribution = {"name": "City of Example", "url": None}
    return {
        "id": number,
        "name": monitor.name,
        "locality": None,
        "timezone": "America/Denver",
        "country": {"id": 1, "code": "US", "name": "United States"},
        "owner": agency,
        "provider": agency,
        "isMobile": False,
        "isMonitor": True,
        "instruments": [],
        "sensors": [
            {"id": 999, "name": "pm10 µg/m³", "parameter": _parameter(1, "pm10")},
            {"id": number + 10, "name": "pm25 µg/m³", "parameter": _parameter(2, "pm25")},
        ],
        "coordinates": dict(zip(("latitude", "longitude"), monitor.place, strict=True)),
        "licenses": [{"id": monitor.licence, "name": "CC BY 4.0", "attribution": attribution}],
        "bounds": [0, 0, 0, 0],
        "distance": None,
        "datetimeFirst": _stamp(min(monitor.values) + HOUR) if monitor.values else None,
        "datetimeLast": _stamp(max(monitor.values) + HOUR) if monitor.values else None,
    }


def _hour(start, monitor):
    period = {"datetimeFrom": _stamp(start), "datetimeTo": _stamp(start + HOUR)}
    percent = 50.0 if start in monitor.incomplete else 100.0
    counts = {"expectedCount": 2, "observedCount": percent // 50}
    intervals = {"expectedInterval": "01:00:00", "observedInterval": "01:00:00"}
    shares = {"percentComplete": percent, "percentCoverage": percent * monitor.hours_in_mean}
    return {
        "value": monitor.values[start],
        "flagInfo": {"hasFlags": start in monitor.flagged},
        "parameter": _parameter(2, "pm25"),
        "period": {"label": "1hour", "interval": "01:00:00", **period},
        "coordinates": None,
        "summary": None,
        "coverage": {**counts, **intervals, **shares, **period},
    }
