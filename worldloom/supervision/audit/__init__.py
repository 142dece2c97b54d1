"""Measuring a dataset from its stored rows alone: shortcuts, balance, duplicates and measures."""
