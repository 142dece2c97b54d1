"""Dataset kinds made from whole episodes."""
