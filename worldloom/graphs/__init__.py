"""Graphs of the states that episodes passed through."""

from worldloom.graphs.explored import ExploredScene
from worldloom.graphs.graph import Edge, Graph

__all__ = ["Edge", "ExploredScene", "Graph"]
