"""Finding out, before any work, whether this machine has what a run needs."""
