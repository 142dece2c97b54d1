"""Managed vLLM servers: those that a recipe asks for with `serve`."""
