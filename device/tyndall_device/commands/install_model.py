"""`tyndall-node install-model`: a running node notices the new file and switches by itself."""

import shutil
from pathlib import Path

from tyndall_device.config import Config
from tyndall_device.models.probe import Probe
from tyndall_shared.errors import TyndallError
from tyndall_shared.files import replacing
from tyndall_shared.model_card import Kind, ModelCard


def install(config: Config, source: Path) -> None:
    model_id, card = _tried(source)
    target = config.model_path(card.kind)
    if _swap_in(source, target):
        print(f"Installed {card.kind} model {model_id} ({card.name}) as {target}")
    else:
        print(f"The {card.kind} model {model_id} ({card.name}) is already installed")
    if card.synthetic:
        print("It was trained on synthetic data, so its values say nothing about real air.")
    if card.kind == "forecast" and not config.model_path("calibration").exists():
        print("Forecasts are made from calibrated hours: install a calibration model too.")


def roll_back(config: Config, kind: Kind) -> None:
    """Exchange the installed model and the one before it, so that doing so again undoes it."""
    target = config.model_path(kind)
    if not _previous(target).exists():
        raise TyndallError(f"there is no earlier {kind} model; to have none, delete {target}")
    model_id, card = _tried(_previous(target), kind)
    _swap_in(_previous(target), target)
    print(f"Went back to {kind} model {model_id} ({card.name})")


def _tried(path: Path, kind: Kind | None = None) -> tuple[str, ModelCard]:
    verdict = Probe(path, kind).verdict()
    if not verdict.id or not verdict.card:
        raise TyndallError(verdict.problem)
    return verdict.id, verdict.card


def _previous(target: Path) -> Path:
    return target.with_name(f"{target.name}.previous")


def _swap_in(source: Path, target: Path) -> bool:
    """False if `target` has that content already, which must not cost the way back."""
    with replacing(target) as incoming:
        shutil.copyfile(source, incoming)
        incoming.chmod(0o644)  # Whatever the umask, the node's own user must be able to read it.
        new = not target.exists() or target.read_bytes() != incoming.read_bytes()
        if new and target.exists():
            with replacing(_previous(target)) as outgoing:
                shutil.copy(target, outgoing)
    return new
