"""Manipulation: a simulated arm picks, places and pushes things on a table."""
