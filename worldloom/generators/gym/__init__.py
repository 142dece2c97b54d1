"""Registered Gymnasium environments, as Worldloom environments."""
