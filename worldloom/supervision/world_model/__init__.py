"""Dataset kinds that teach what a world is like and how actions change it."""
