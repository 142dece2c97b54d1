"""The limits on users' geometry, and the messages that all its readers share."""

from worldloom.core.errors import InputError

# A large ScanNet++ room has about 5 million triangles.
MAX_TRIANGLES = 50_000_000
MAX_POINTS = 3 * MAX_TRIANGLES
MAX_IMAGE_PIXELS = 12_000 * 12_000


class NoFacesError(InputError):
    """The file is a point cloud, which has to be reconstructed before it can be rendered."""


def damaged(name: str, cause: str) -> InputError:
    return InputError(f"{name}: {cause}; the file is damaged, so copy or export it again")


def check_triangle_count(name: str, count: int) -> None:
    if count > MAX_TRIANGLES:
        raise InputError(
            f"{name}: {count:,} triangles are more than the limit of {MAX_TRIANGLES:,}; "
            "simplify the mesh or split it into several scenes"
        )


def check_point_count(name: str, count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(
            f"{name}: {count:,} points are more than the limit of {MAX_POINTS:,}; "
            "thin them out or split them into several scenes"
        )
