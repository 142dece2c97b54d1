"""Scripted agents that each know one environment."""
