"""Graphs of the states that episodes passed through."""

from worldloom.graphs.atlas import Atlas
from worldloom.graphs.graph import Edge, Graph

__all__ = ["Atlas", "Edge", "Graph"]
