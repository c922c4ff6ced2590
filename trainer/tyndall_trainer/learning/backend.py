"""TensorFlow and Keras, loaded quietly, and the processor that they use. Import them from here."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeAlias

__all__ = ["Tensor", "describe_device", "keras", "log_device", "ops", "tf"]

Tensor: TypeAlias = Any


@contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """TensorFlow's C++ side writes to standard error before it reads any log level."""
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3":  # The user has asked to see them.
        yield
        return
    kept = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Workers may share one GPU.
os.environ["KERAS_BACKEND"] = "tensorflow"

with _native_logs_hidden():
    import keras
    import tensorflow as tf
    from keras import ops

    tf.config.list_physical_devices()

# A GPU's reduced-precision products would not match the exported file.
tf.config.experimental.enable_tensor_float_32_execution(False)
for _name in ("absl", "tensorflow", "tf2onnx"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


@cache
def log_device() -> None:
    logging.getLogger("tyndall").info(describe_device())


def describe_device() -> str:
    if gpus := tf.config.list_physical_devices("GPU"):
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
        return f"Training on the GPU ({name})."
    if not shutil.which("nvidia-smi"):
        return "Training on the CPU."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        reason = "CUDA_VISIBLE_DEVICES hides it"
    elif not tf.test.is_built_with_cuda():
        reason = "this build of TensorFlow has no CUDA, which needs Linux or WSL"
    elif not (find_spec("nvidia") and find_spec("nvidia.cudnn")):
        reason = "the CUDA libraries are missing; install tyndall[gpu]"
    else:
        reason = "TensorFlow could not start CUDA; set TF_CPP_MIN_LOG_LEVEL=0 to see why"
    return f"Training on the CPU, and not on the NVIDIA GPU: {reason}."
