"""Checking a stored run: its checksums, its references, and every label by replay."""
