"""Watching a run from outside: its progress, Prometheus metrics, and Weights & Biases."""
