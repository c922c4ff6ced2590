"""Setting up Mosquitto: its logins, and the files that are made from them."""
