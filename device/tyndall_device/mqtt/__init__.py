"""Message → broker."""
