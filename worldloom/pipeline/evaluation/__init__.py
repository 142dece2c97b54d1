"""Scoring a policy on held-out instances."""
