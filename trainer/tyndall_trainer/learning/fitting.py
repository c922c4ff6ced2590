"""Gradient descent, traced once and reused for every fold and seed.

These networks are so small that the cost of a step is mostly the cost of calling it. So a whole
round of steps runs inside one graph.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tyndall_shared.arrays import Floats
from tyndall_trainer.learning.backend import Tensor, keras, log_device, ops, tf

# A network's inputs, then whatever its loss needs, all with examples on the first axis.
Examples = Sequence[Floats]
Rows = NDArray[np.int64]

STEPS_PER_CALL = 50
# Compiling with XLA takes seconds, and makes steps up to five times faster. That pays from here on.
MIN_COMPILED_STEPS = 1500
PREDICTION_BATCH = 512
KERNEL_INITIALIZERS = {"kernel": "kernel_initializer", "recurrent_kernel": "recurrent_initializer"}


class Fitter:
    """Trains one Keras network again and again, from fresh weights each time.

    `loss(output, *rest)` gives one number per example, where `rest` is what follows the
    network's inputs in the examples. `planned_steps` is roughly how many all the fits will take.
    """

    def __init__(
        self,
        build: Callable[[], keras.Model],
        loss: Callable[..., Tensor],
        optimizer: keras.optimizers.Optimizer,
        planned_steps: float = math.inf,
    ) -> None:
        log_device()
        self._build, self._loss, self._optimizer = build, loss, optimizer
        self.network = build()
        self._first_weights = self.network.get_weights()
        optimizer.build(self.network.trainable_variables)
        self._fresh_optimizer = [variable.numpy() for variable in optimizer.variables]
        compiled = planned_steps >= MIN_COMPILED_STEPS
        self._descend = tf.function(self._steps, jit_compile=compiled, autograph=False)
        self._forward = traced(self.network)

    def restart(self, seed: int) -> None:
        self.network.set_weights(self._first_weights)
        _draw_kernels(self.network, np.random.default_rng(seed))
        for variable, value in zip(self._optimizer.variables, self._fresh_optimizer, strict=True):
            variable.assign(value)

    def train(self, examples: Examples, batches: Rows, rates: float | Floats) -> float:
        """Take a step for each row of `batches`, where −1 is no example. Return the mean loss."""
        steps = len(batches)
        padding = -steps % STEPS_PER_CALL  # One shape for all calls, or each would be traced.
        batches = np.pad(batches, ((0, padding), (0, 0)), constant_values=-1)
        step_rates = np.pad(np.broadcast_to(np.float32(rates), steps), (0, padding))
        total = 0.0
        for first in range(0, steps, STEPS_PER_CALL):
            call = slice(first, first + STEPS_PER_CALL)
            rows = batches[call]
            shares = (rows >= 0) / (rows >= 0).sum(axis=1, keepdims=True).clip(min=1)
            total += float(
                self._descend(
                    [part[rows] for part in examples],
                    shares.astype(np.float32),
                    step_rates[call],
                    np.array([min(STEPS_PER_CALL, steps - first)], np.int32),
                )
            )
        return total / steps

    def snapshot(self) -> keras.Model:
        """A copy of the network that later training leaves alone."""
        copy = self._build()
        copy.set_weights(self.network.get_weights())
        return copy

    def predict(self, examples: Examples) -> Floats:
        inputs = examples[: len(self.network.inputs)]
        outputs = [
            self._forward([part[first : first + PREDICTION_BATCH] for part in inputs]).numpy()
            for first in range(0, len(inputs[0]), PREDICTION_BATCH)
        ]
        return np.concatenate(outputs)

    def loss(self, examples: Examples) -> float:
        rest = examples[len(self.network.inputs) :]
        return float(ops.mean(self._loss(self.predict(examples), *rest)))

    def _steps(self, batches: list[Tensor], shares: Tensor, rates: Tensor, count: Tensor) -> Tensor:
        variables, inputs = self.network.trainable_variables, len(self.network.inputs)

        def step(index: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
            batch = [part[index] for part in batches]
            with tf.GradientTape() as tape:
                losses = self._loss(_output(self.network, batch[:inputs]), *batch[inputs:])
                loss = ops.sum(losses * shares[index])
            self._optimizer.learning_rate.assign(rates[index])
            self._optimizer.apply(tape.gradient(loss, variables), variables)
            return index + 1, total + loss

        return tf.while_loop(lambda index, _: index < count[0], step, (0, 0.0))[1]


def traced(network: keras.Model) -> Callable[[list[Tensor]], Tensor]:
    """The network as one graph for batches of any size, which spares Python a recurrent loop."""
    signature = [[tf.TensorSpec(each.shape) for each in network.inputs]]
    graph: Callable[[list[Tensor]], Tensor] = tf.function(
        lambda inputs: _output(network, inputs), input_signature=signature, autograph=False
    )
    return graph


def _output(network: keras.Model, inputs: list[Tensor]) -> Tensor:
    return network(inputs if len(inputs) > 1 else inputs[0])


def _draw_kernels(network: keras.Model, rng: np.random.Generator) -> None:
    """Initialise each kernel again, with a seed from `rng`.

    Keras would take its seeds from Python's global generator. Any other thread may draw from that
    in between, as Dask's do, and a run would then not repeat.
    """
    for layer in network._flatten_layers():
        for name, attribute in KERNEL_INITIALIZERS.items():
            kernel, initializer = getattr(layer, name, None), getattr(layer, attribute, None)
            if kernel is not None and initializer and "seed" in initializer.get_config():
                config = initializer.get_config() | {"seed": int(rng.integers(1, 2**30))}
                kernel.assign(initializer.from_config(config)(kernel.shape))


def shuffled_epoch(count: int, batch: int, rng: np.random.Generator) -> Rows:
    """Every example once, in batches; the last is filled up with −1."""
    rows = np.pad(rng.permutation(count), (0, -count % batch), constant_values=-1)
    return rows.reshape(-1, batch)


def cosine_rounds(peak: float, steps: int, rounds: int) -> Iterator[Floats]:
    """Learning rates that warm up briefly and fall to nothing, in equal rounds.

    Keras's `CosineDecay` gives one step's rate at a time, and a round needs them all.
    """
    progress = np.arange(steps) / steps
    rates = peak * np.minimum(1, 0.02 + progress / 0.03) * (1 + np.cos(np.pi * progress)) / 2
    return iter(np.array_split(rates.astype(np.float32), rounds))


def squared_error(output: Tensor, target: Tensor) -> Tensor:
    return ops.square(output[:, 0] - target)
