"""Graphs of the states that episodes passed through."""

from worldloom.graphs.explored import Atlas
from worldloom.graphs.graph import Edge, Graph

__all__ = ["Atlas", "Edge", "Graph"]
