"""Which make of sensor a model may be used on."""

from contextlib import suppress
from pathlib import Path

import msgspec

from tyndall_shared.builtin import suits
from tyndall_shared.files import replacing
from tyndall_shared.makes import make_of
from tyndall_shared.model_card import ModelCard

# What a node is taken to have until it has found a particle sensor.
REFERENCE_SENSOR = "Sensirion SPS30"


class _Stored(msgspec.Struct, kw_only=True):
    format_version: int = 1
    # By the model's id.
    makes: dict[str, str] = {}


class Pairings:
    """The makes for models whose own card does not settle it.

    These are the models that were installed by force, and those that do not state a make.
    """

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "model-makes.json"

    def mismatch(self, model_id: str, card: ModelCard, sensor: str) -> str | None:
        """Why the model is not for this sensor, if it is not."""
        paired = self._load().makes.get(model_id)
        if paired == make_of(sensor):
            return None
        wrong = f"and would give wrong values for this node's {sensor}"
        if not suits(card, sensor):
            scale = f" (their {card.scale} output)" if card.scale else ""
            return f"the model was trained on {card.make or 'other'} sensors{scale}, {wrong}"
        if paired and card.make is None:
            return f"the model was in use on a {paired} sensor, {wrong}"
        return None

    def pair(self, model_id: str, sensor: str) -> None:
        stored = self._load()
        if stored.makes.get(model_id) != make_of(sensor):
            stored.makes[model_id] = make_of(sensor)
            with replacing(self._path) as scratch:
                scratch.write_bytes(msgspec.json.encode(stored))
                scratch.chmod(0o644)  # Root may write it for the node's own user.

    def _load(self) -> _Stored:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(self._path.read_bytes(), type=_Stored)
        return _Stored()
