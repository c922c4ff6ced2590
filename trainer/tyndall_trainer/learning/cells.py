"""The three recurrent cells of the forecasting paper."""

from tyndall_trainer.choices import Cell
from tyndall_trainer.learning.backend import keras


def recurrent_layer(cell: Cell, units: int, *, sequences: bool = False) -> keras.layers.Layer:
    if cell == Cell.ELMAN:
        return keras.layers.SimpleRNN(units, return_sequences=sequences)
    # cuDNN's kernels have no ONNX form. Without them the layer still runs on a GPU.
    layer = keras.layers.GRU if cell == Cell.GRU else keras.layers.LSTM
    return layer(units, return_sequences=sequences, use_cudnn=False)
