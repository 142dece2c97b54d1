"""Serving a run's environments, curriculum and rewards to a trainer, and recording its episodes.

`coordinator.py` does this in the trainer's own process. `server.py` puts it behind a socket.
"""
