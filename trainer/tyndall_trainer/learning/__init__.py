"""What calibration and forecasting share: graph pieces, training, diagnostics and export."""
