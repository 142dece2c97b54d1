"""Processes beside the workers: Kubernetes jobs, trainer ranks and model servers."""
