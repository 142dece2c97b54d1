"""A run's environments in other people's RL loops."""
