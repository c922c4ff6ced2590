"""Building what the node publishes, with a module for each topic."""
