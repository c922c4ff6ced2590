"""`tyndall demo`: the whole path, on synthetic air and simulated sensors."""
