"""The three recurrent cells of the forecasting paper."""

from typing import Literal

from tyndall_trainer.learning.backend import keras

Cell = Literal["elman", "gru", "lstm"]


def recurrent_layer(cell: Cell, units: int, *, sequences: bool = False) -> keras.layers.Layer:
    if cell == "elman":
        return keras.layers.SimpleRNN(units, return_sequences=sequences)
    # cuDNN's kernels have no ONNX form. Without them the layer still runs on a GPU.
    layer = keras.layers.GRU if cell == "gru" else keras.layers.LSTM
    return layer(units, return_sequences=sequences, use_cudnn=False)
