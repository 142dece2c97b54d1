"""Registered Gymnasium environments with discrete actions, as Worldloom environments."""
