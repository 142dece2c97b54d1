"""Helpers that know nothing of environments or runs."""
