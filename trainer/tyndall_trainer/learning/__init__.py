"""What calibration and forecasting share: windows, training, intervals, scores and export."""
