"""The generate stage: scenes, their splits and their instances."""
