"""The node: sensors in, calibrated PM2.5 out over MQTT."""
