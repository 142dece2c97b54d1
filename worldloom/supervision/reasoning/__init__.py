"""Reasoning that a model writes for a sample's known answer, and that the facts bear out."""
