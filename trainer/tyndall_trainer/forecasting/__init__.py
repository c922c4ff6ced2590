"""The forecaster that users get: the next 24 hours, with intervals."""
