"""Dataset kinds made from the paths of a graph."""
