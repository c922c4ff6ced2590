"""Downloading reference measurements and weather. Only these modules contact a host."""
