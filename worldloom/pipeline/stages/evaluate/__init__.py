"""The evaluate stage: a policy's score on held-out instances and samples."""
