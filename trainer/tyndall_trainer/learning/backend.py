"""TensorFlow and Keras, loaded quietly. Import them from here."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

__all__ = ["Tensor", "keras", "ops", "tf"]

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
