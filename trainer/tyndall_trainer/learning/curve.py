"""The record of a training run."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LearningCurve:
    """Mean loss after each round, on the hours being fitted and on later ones."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)


def learning_curves(fitted: Mapping[str, object]) -> dict[str, LearningCurve]:
    """The curves of those models that have a network of their own."""
    curves = {name: getattr(model, "curve", None) for name, model in fitted.items()}
    return {name: curve for name, curve in curves.items() if curve}
