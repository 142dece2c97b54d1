"""Searching a maze for a goal, with only the nearby cells in view."""
