"""Redraw an icon as SVG, over several turns."""
