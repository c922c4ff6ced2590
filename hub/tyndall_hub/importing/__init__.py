"""Bringing history, reference stations and sites into the store, through the one file reader."""
