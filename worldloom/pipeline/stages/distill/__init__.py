"""The distill stage: a round's samples."""
