"""FrozenLake: cross slippery ice to the goal without falling into a hole."""
