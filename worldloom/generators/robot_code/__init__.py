"""The robot exam: the agent writes Python that drives the arm, and runs in a sandbox."""
