"""Rebuilding the models that ship with Tyndall. Run each with `python -m scripts.NAME`."""
