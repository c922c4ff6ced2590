"""The study's settings, and what the paper found with the best of them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tyndall_shared.errors import TyndallError
from tyndall_trainer.choices import Cell, Optimizer

POLLUTANTS = {"pm25": "PM2.5", "pm10": "PM10"}
BATCHES = (96, 128, 256, 512)


class Setting(msgspec.Struct, frozen=True):
    pollutant: str
    cell: Cell
    optimizer: Optimizer
    batch: int
    epochs: int
    window_hours: int
    seed: int


class Published(NamedTuple):
    correlation: float
    rmse: float
    training_s: float


# The paper's Tables 4 and 5: its best settings.
PUBLISHED = {
    ("pm25", "elman", "adam", 512): Published(0.7573, 9.6801, 224.16),
    ("pm25", "gru", "adamax", 96): Published(0.7588, 9.6332, 4421.91),
    ("pm25", "lstm", "adamax", 128): Published(0.7575, 9.6449, 2056.16),
    ("pm10", "elman", "adam", 512): Published(0.7977, 16.6869, 256.72),
    ("pm10", "gru", "adam", 96): Published(0.8004, 16.2505, 2544.90),
    ("pm10", "lstm", "adamax", 128): Published(0.7992, 16.2492, 2536.40),
}


def combinations(
    pollutants: Sequence[str],
    cells: Sequence[Cell],
    optimizers: Sequence[Optimizer],
    batches: Sequence[int],
    *,
    paper_best: bool,
) -> list[tuple[str, Cell, Optimizer, int]]:
    distinct = dict.fromkeys(itertools.product(pollutants, cells, optimizers, batches))
    chosen = [each for each in distinct if each in PUBLISHED or not paper_best]
    if not chosen:
        raise TyndallError("none of the paper's best settings fits these options")
    return chosen
