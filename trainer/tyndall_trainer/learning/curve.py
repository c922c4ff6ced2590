"""The record of a training run."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class LearningCurve:
    """Mean loss after each round, on the hours being fitted and on later ones."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
