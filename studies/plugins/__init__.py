"""The stages, models and trainers that the studies' recipes name."""
