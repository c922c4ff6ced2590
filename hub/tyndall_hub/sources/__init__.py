"""Where readings come from: our own nodes, sensors of other makes, and public stations."""
