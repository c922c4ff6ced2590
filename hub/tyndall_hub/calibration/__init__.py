"""From readings to values: by a node's own calibration, a model that the hub runs, or stations."""
