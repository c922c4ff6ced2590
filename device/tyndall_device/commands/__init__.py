"""One module for each command of `tyndall-node`."""
