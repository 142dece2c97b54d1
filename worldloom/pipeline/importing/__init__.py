"""Turning the rollout logs of other programs into a run."""
