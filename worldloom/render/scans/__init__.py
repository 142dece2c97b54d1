"""Point clouds and RGB-D recordings, turned into meshes through Open3D.

The same input gives the same bytes on every run and with any number of threads.
"""

from worldloom.render.scans.points import POINT_SUFFIXES, mesh_from_points, read_points
from worldloom.render.scans.rgbd import mesh_from_rgbd

__all__ = ["POINT_SUFFIXES", "mesh_from_points", "mesh_from_rgbd", "read_points"]
