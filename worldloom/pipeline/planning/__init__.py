"""What a recipe asks of a run, given the work that the run has committed."""
