"""The parts of the `health` payload, which `Node.health` puts together."""

from tyndall_device.config import LocationSettings
from tyndall_device.models.watcher import ModelWatcher, has_runtime
from tyndall_device.record.database import ResilientDatabase
from tyndall_device.record.rows import SentHours
from tyndall_device.sensors.supervisor import Supervisor
from tyndall_shared.hours import stamp
from tyndall_shared.makes import SENSIRION
from tyndall_shared.model_card import ModelCard
from tyndall_shared.payloads import Location, ModelHealth, RecordHealth, SensorHealth, StoreHealth

_NEAREST_STATION = "export the record, and on a workstation run `tyndall calibrate --near`"
_ADVICE = {
    "generic": f"the built-in model is in use; for a better one, {_NEAREST_STATION}",
    "distant": "the model is from a distant station; for a better one, co-locate with a monitor",
}


def of_sensor(supervisor: Supervisor) -> SensorHealth:
    sensor = supervisor.sensor
    return SensorHealth(
        supervisor.status, supervisor.bad_reads, sensor.serial_number, sensor.firmware
    )


def of_store(database: ResilientDatabase) -> StoreHealth:
    set_aside = str(database.set_aside) if database.set_aside else None
    return StoreHealth("memory" if database.in_memory else "ok", set_aside)


def of_record(sent: SentHours) -> RecordHealth:
    first, last = (None if each is None else stamp(each) for each in (sent.first_s, sent.last_s))
    return RecordHealth(first, last, sent.verified, sent.unverified)


def of_forecaster(watcher: ModelWatcher) -> ModelHealth:
    if watcher.model:
        return ModelHealth("ok", watcher.model.id, watcher.model.card.name)
    return ModelHealth("fault" if watcher.fault.problem else "none", None, None)


def of_calibration(watcher: ModelWatcher) -> ModelHealth:
    if model := watcher.model:
        return ModelHealth("ok", model.id, model.card.name, model.card.basis, _advice(model.card))
    if watcher.fault.problem:
        return ModelHealth("fault", None, None)
    remedy = _NEAREST_STATION if has_runtime() else "a model needs a 64-bit system"
    return ModelHealth("none", None, None, advice=f"there is no model; {remedy}")


def location(settings: LocationSettings) -> Location | None:
    if settings.latitude is None or settings.longitude is None:
        return None
    return Location(
        round(settings.latitude, settings.decimals), round(settings.longitude, settings.decimals)
    )


def _advice(card: ModelCard) -> str | None:
    if card.make not in (None, SENSIRION):
        return f"the model is for {card.make} sensors; for a better one, {_NEAREST_STATION}"
    if card.format_version == 1:
        return "the model is from Tyndall 0.1.0, and can read low in smoke or smog; calibrate again"
    return _ADVICE.get(card.basis)
