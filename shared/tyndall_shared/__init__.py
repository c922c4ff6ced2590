"""What the node, the hub and the trainer must agree on."""

import os

__version__ = "0.3.0"

# ONNX Runtime reports to its maker unless this is set before its first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
