"""From co-located hours to a calibration model, its scores and its report."""
