"""Tiny model files whose answers can be worked out by hand."""

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tyndall_shared.model_card import METADATA_KEY, ModelCard

CHANNELS = ("pm25", "temperature", "humidity")


def calibration(path, gain=0.5, channels=CHANNELS, **card):
    """gain × (the newest raw PM2.5 + a hundredth of the window's sum), ± 20 %."""
    weights = np.zeros((24, len(channels), 3))
    weights[:, 0], weights[-1, 0] = 0.01, 1.01
    weights *= gain * np.array([1, 0.8, 1.2])
    return _save(path, weights, (3,), kind="calibration", channels=channels, **card)


def forecaster(path, channel="pm25", hours=168):
    """The last hour plus the one that began the window, ± 20 %, with a chance of 1 % of that."""
    weights = np.zeros((hours, 1, 24, 4))
    weights[[0, -1]] = [1, 0.8, 1.2, 0.01]
    return _save(path, weights, (24, 4), kind="forecast", channels=(channel,))


def _save(path, weights, shape, **card):
    hours, channels = weights.shape[:2]
    constants = {
        "zero": np.float32(0),
        "weights": weights.reshape(hours * channels, -1).astype(np.float32),
        "shape": np.array([-1, *shape]),
    }
    inputs = {"window": [None, hours, channels], "time": [None]}
    inputs |= {"level": [None]} if card["kind"] == "forecast" else {}
    graph = helper.make_graph(
        [
            helper.make_node("IsNaN", ["window"], ["missing"]),
            helper.make_node("Where", ["missing", "zero", "window"], ["filled"]),
            helper.make_node("Flatten", ["filled"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["sums"]),
            helper.make_node("Reshape", ["sums", "shape"], ["estimate"]),
        ],
        "test",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, size) for n, size in inputs.items()],
        [helper.make_tensor_value_info("estimate", TensorProto.FLOAT, [None, *shape])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    period = ("2024-01-01T00:00:00Z", "2024-02-01T00:00:00Z")
    described = ModelCard(name="linear", window_hours=hours, ranges={}, period=period, **card)
    helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(described).decode()})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path
