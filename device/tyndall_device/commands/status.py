"""`tyndall-node status`: the present reading and health, from the running node."""

import msgspec

from tyndall_device.config import Config
from tyndall_device.status_socket import NodeStatus, read_status
from tyndall_shared import indices
from tyndall_shared.channels import UNITS
from tyndall_shared.errors import TyndallError
from tyndall_shared.payloads import Health, ModelHealth, State


def status(config: Config, as_json: bool) -> None:
    running = read_status(config.state_dir)
    if running is None:
        raise TyndallError(f"no node is running on {config.state_dir}; try `tyndall-node doctor`")
    if as_json:
        print(msgspec.json.encode(running).decode())
        return
    for label, text in _lines(running).items():
        print(f"{label:<13}{text}")
    for part, problem in running.health.problems.items():
        print(f"{'Problem':<13}{part}: {problem}")
    if running.health.model.advice:
        print(f"{'Advice':<13}{running.health.model.advice}")


def _lines(running: NodeStatus) -> dict[str, str]:
    state, health = running.state, running.health
    sensors = (health.particle_sensor, health.climate_sensor)
    pm25 = _value(state.pm25, "pm25")
    if state.pm25_low is not None and state.pm25_high is not None:
        pm25 += f" (90 % interval {state.pm25_low:.1f} to {state.pm25_high:.1f})"
    return {
        "Node": f"{running.node_id} (simulated)" if health.simulated else running.node_id,
        "Time": f"{state.time} ({health.clock})",
        "PM2.5": pm25,
        "Live PM2.5": _value(state.pm25_live, "pm25"),
        "Raw PM2.5": _value(state.pm25_raw, "pm25"),
        "Temperature": _value(state.temperature, "temperature"),
        "Humidity": _value(state.humidity, "humidity"),
        "US AQI": _aqi(state, health),
        "EU index": state.eu_index or "–",
        "Flags": ", ".join(state.flags) or "–",
        "Sensors": ", ".join(
            dict.fromkeys(f"{each.part} {each.status}" for each in sensors if each)
        ),
        "Model": _model(health.model),
        "Forecaster": _model(health.forecaster),
        "Queued hours": str(health.queued_hours),
    }


def _aqi(state: State, health: Health) -> str:
    if state.aqi is not None:
        return f"{state.aqi} ({state.aqi_category})"
    if state.pm25 is not None:
        so_far = f"{indices.us_aqi(state.pm25)} ({indices.us_category(state.pm25)})"
        return f"none yet, as it needs two full clock hours; the PM2.5 above would make it {so_far}"
    if health.particle_sensor and health.particle_sensor.status == "fault":
        return "none while the particle sensor is failing"
    if state.pm25_raw is None:
        return "none yet; the sensor takes about a minute to settle"
    return "none without a calibration model"


def _value(value: float | None, channel: str) -> str:
    return "–" if value is None else f"{value:.1f} {UNITS[channel]}"


def _model(model: ModelHealth) -> str:
    return f"{model.id} ({model.name})" if model.id else model.status
