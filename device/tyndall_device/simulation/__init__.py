"""Sensors that exist only as bytes on a wire, so that the real drivers run without hardware."""
