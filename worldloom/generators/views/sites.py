"""The places in which views are taken: generated houses, and the user's meshes and scans."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from worldloom.core.errors import AbsentSceneError
from worldloom.core.geometry import NamedObject
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.generators.houses import Furniture, House, build_mesh
from worldloom.generators.houses.catalogue import CATALOGUE, LOOK_ALIKES, SCALED
from worldloom.generators.views.labels import named_objects, with_object_ids
from worldloom.generators.views.motion import Pose
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files import load_mesh, unpack_mesh
from worldloom.render.overhead import overhead_camera

_CLEARANCE = 0.2  # metres between a camera and what it might be inside of


class Site(ABC):
    areas: Sequence[Sequence[float]]  # floor rectangles: x0, y0, x1, y1
    floor: float
    named_objects: Mapping[int, NamedObject] = {}  # by their ids in the mesh

    @property
    @abstractmethod
    def mesh(self) -> Mesh: ...

    @property
    @abstractmethod
    def overhead_pose(self) -> Pose | None: ...

    @abstractmethod
    def has_room(self, x: float, y: float, z: float) -> bool:
        """Whether a camera may stand here, as far as can be told without rendering."""


class HouseSite(Site):
    def __init__(self, spec: Json) -> None:
        self.house = House.model_validate(spec["house"])
        self.areas = [room.bounds for room in self.house.rooms]
        self.floor = 0.0
        # The shell has the id 0.
        self.named_objects = dict(enumerate(map(_named, self.house.furniture), start=1))

    @functools.cached_property
    def mesh(self) -> Mesh:
        return build_mesh(self.house)

    @functools.cached_property
    def overhead_pose(self) -> Pose:
        return overhead_camera(self.mesh, 1).pose

    def has_room(self, x: float, y: float, z: float) -> bool:
        return self.house.is_free(x, y, z, _CLEARANCE)


def _named(piece: Furniture) -> NamedObject:
    alike = [name for group in LOOK_ALIKES if piece.name in group for name in group]
    usual_size = CATALOGUE[piece.name].usual_size
    if piece.name not in SCALED:  # such a piece has the usual size, whatever its box says
        x0, y0, z0, x1, y1, z1 = piece.box
        usual_size = max(x1 - x0, y1 - y0), z1 - z0
    return NamedObject(piece.name, piece.box, piece.colour, alike, usual_size=usual_size)


class FileSite(Site):
    """Its spec holds all that labels need, so only rendering needs the file."""

    def __init__(self, spec: Json, files: SceneFiles | None) -> None:
        self._spec = spec
        self._files = files
        low, high = spec["bounds"]
        self.areas = [(*low[:2], *high[:2])]
        self.floor = spec["floor"]
        self.named_objects = named_objects(spec)

    @functools.cached_property
    def mesh(self) -> Mesh:
        spec, files = self._spec, self._files
        if files is None:
            raise AbsentSceneError(f"the run holds images of {spec['file']}, but not its mesh")
        if spec.get("fused"):
            return unpack_mesh(files.kept(spec["fused"]))
        allow_missing = spec.get("allow_missing_materials", False)
        mesh = load_mesh(files.name, files.read, spec["up"], spec["units"], allow_missing)
        return with_object_ids(mesh, spec, files)

    @property
    def overhead_pose(self) -> Pose:
        return tuple(self._spec["overhead"])

    def has_room(self, x: float, y: float, z: float) -> bool:
        x0, y0, x1, y1 = self.areas[0]
        # A scan may stop short of eye level, with nothing above it.
        ceiling = max(self._spec["bounds"][1][2], self.floor + 2.0)
        return x0 < x < x1 and y0 < y < y1 and self.floor + _CLEARANCE < z < ceiling


class LoggedSite(Site):
    """Known only from the images in imported logs, so nothing is known of its extent."""

    areas = ()
    floor = 0.0

    def __init__(self, spec: Json) -> None:
        self._spec = spec

    @property
    def mesh(self) -> Mesh:
        raise AbsentSceneError(
            "the run holds imported images, but not their meshes; to render views or use depth, "
            "import the logs with --scenes"
        )

    @property
    def overhead_pose(self) -> Pose | None:
        return self._spec["overhead"] and tuple(self._spec["overhead"])

    def has_room(self, x: float, y: float, z: float) -> bool:
        return True


def site_of(spec: Json, files: SceneFiles | None) -> Site:
    if "house" in spec:
        return HouseSite(spec)
    return FileSite(spec, files) if "file" in spec else LoggedSite(spec)
