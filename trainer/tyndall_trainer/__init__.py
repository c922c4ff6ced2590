"""The trainer: co-location data in, model files and reports out."""
