"""Checks that a plan must pass before any work starts."""
