"""Named objects in users' meshes: from a labels file, and from ScanNet's instance labels."""

import json
from collections import Counter

import numpy as np
import pytest

from tests.needs import library, shared
from tests.render.sample_files import box, ply, rgb_columns
from tests.runs import make_run, rows
from worldloom.core.errors import InputError
from worldloom.core.seeds import seeded
from worldloom.generators.houses import build_mesh
from worldloom.generators.houses.sampling import draw_house
from worldloom.pipeline import verify

SMALL_HOUSE = """
Bed_*: bed
NightStand_*: nightstand
Chair*: chair
Refrigerator*: fridge
SofaC_*: sofa
CoffeeTable*: coffee table
KitchenTable*: dining table
ReadingDesk*: desk
Wardrobe*: wardrobe
TV*: television
TVCabinet*: tv stand
ShoeRack*: shoe rack
Ball*: ball
Trash*: bin
Rangehood*: range hood
"*Wall*": wall
"""
PARTS = {
    "Walls": ((0, 0, 0), (7, 6, 2.6)),
    "Sofa_seat": ((1, 1, 0), (3, 2, 0.5)),
    "Sofa_back": ((1, 0.8, 0), (3, 1, 0.9)),
    "Chair.001": ((4, 1, 0), (4.5, 1.5, 1)),
    "Chair.002": ((4.5, 1, 0), (5, 1.5, 1)),
    "CoffeeTable": ((1, 4, 0), (2, 5, 0.4)),
}


def questions(folder, scenes, until=None, **dataset):
    views = {"kind": "views", "scenes": scenes, "instances_per_scene": 8, "start": {"tilt": 0}}
    return make_run(
        folder,
        until=until,
        environments={"own": views | {"image": {"size": 48, "field_of_view": 80}}},
        agent="walkthrough",
        curriculum={"episodes": 8, "horizon": 16},
        datasets=[{"kind": "spatial_questions", "samples": 30} | dataset],
    )


def objects_of(run):
    return json.loads(rows(run, "scenes")[0]["spec"]).get("objects", [])


def check_with_the_oracle(run):
    library("open3d")
    from benchmarks.spatial_oracle import SpatialOracle

    samples, oracle = rows(run, "samples"), SpatialOracle(run)
    assert len(samples) == 30 and verify(run.url, workers=1).verified
    assert not [problem for row in samples if (problem := oracle.disagreement(row))]


@pytest.fixture
def room(tmp_path):
    """An OBJ file in which one box is each part. Only the generate stage reads it."""
    lines, first = [], 1
    for name, corners in PARTS.items():
        vertices, faces = box(*corners)
        lines += [f"o {name}", *(f"v {x} {y} {z}" for x, y, z in vertices)]
        order = -1 if name == "Walls" else 1
        lines += [f"f {' '.join(str(first + n) for n in face[::order])}" for face in faces]
        first += len(vertices)
    (tmp_path / "room.obj").write_text("\n".join(lines))
    return lambda labels: questions(tmp_path, {"path": "room.obj", "labels": labels}, "generate")


def test_a_labels_file_names_and_joins_the_parts_of_a_real_house(tmp_path):
    (tmp_path / "labels.yaml").write_text(SMALL_HOUSE)
    scenes = {"path": str(shared("data/scenes/small_house.glb")), "labels": "labels.yaml"}
    run = questions(tmp_path, scenes)
    counts = Counter(each["category"] for each in objects_of(run))
    expected = {"bed": 1, "fridge": 1, "chair": 8, "nightstand": 2, "television": 2, "tv stand": 1}
    assert {name: counts[name] for name in expected} == expected and "wall" not in counts
    check_with_the_oracle(run)

    (tmp_path / "labels.yaml").write_text(SMALL_HOUSE.replace(": bed", ": couch"))
    with pytest.raises(InputError, match="labels"):
        questions(tmp_path, scenes)


def test_parts_are_joined_and_copies_are_not(room):
    found = objects_of(room({"sofa*": "Sofa", "Chair.*": "chair", "*": None}))
    assert [(each["category"], each["box"][:2]) for each in found] == [
        ("sofa", [1, 0.8]),
        ("chair", [4, 1]),
        ("chair", [4.5, 1]),
    ]


def test_names_may_be_taken_as_they_are(room):
    categories = [each["category"] for each in objects_of(room("names"))]
    assert categories == ["sofa seat", "sofa back", "chair", "chair", "coffee table"]


def test_labels_that_fit_nothing_are_reported(room):
    assert "`labels` give none of its objects a category" in str(room({"Bed": "bed"}).status())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "there is no file .*labels.yaml"),
        ("", "must map names or globs to categories"),
        ("- sofa", "must map names or globs to categories"),
        ("Sofa*: [a, b]", r"labels.Sofa\*"),
        ("Sofa*: ' '", "no name for a category"),
        ("*Sofa: sofa", "labels.yaml"),
    ],
)
def test_a_bad_labels_file_is_named(tmp_path, room, text, cause):
    if text is not None:
        (tmp_path / "labels.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        room("labels.yaml")


def write_scannet(folder, drop=0):
    """A generated house in ScanNet's layout, in which each object has two segments."""
    house = draw_house(seeded("scannet"), (2, 2))
    mesh, stem = build_mesh(house), folder / "scene0007_00/scene0007_00"
    owners = np.zeros(len(mesh.vertices), int)
    owners[mesh.triangles] = mesh.object_ids[:, None]
    colours = np.where(owners[:, None] > 0, mesh.colours, (mesh.vertices * 97 % 200).astype(int))
    stem.parent.mkdir()
    data = ply(mesh.vertices, mesh.triangles, "binary_little_endian", vertex=rgb_columns(colours))
    stem.with_name(f"{stem.name}_vh_clean_2.ply").write_bytes(data)
    segments = {"segIndices": (2 * owners + np.arange(len(owners)) % 2).tolist()[drop:]}
    stem.with_name(f"{stem.name}_vh_clean_2.0.010000.segs.json").write_text(json.dumps(segments))
    names = ["wall", *(piece.name for piece in house.furniture)]
    groups = [
        {"id": n, "label": name, "segments": [2 * n, 2 * n + 1]} for n, name in enumerate(names)
    ]
    stem.with_suffix(".aggregation.json").write_text(json.dumps({"segGroups": groups}))
    return house


def test_scannets_instance_labels_are_read_where_they_lie(tmp_path):
    house = write_scannet(tmp_path)
    run = questions(tmp_path, {"path": "scene0007_00"})
    found = objects_of(run)
    assert [each["category"] for each in found] == [piece.name for piece in house.furniture]
    boxes = np.array([each["box"] for each in found]) - [piece.box for piece in house.furniture]
    assert np.abs(boxes).max() < 0.1
    check_with_the_oracle(run)


def test_labels_of_another_mesh_are_refused(tmp_path):
    write_scannet(tmp_path, drop=1)
    with pytest.raises(InputError, match=r"its labels are for .* vertices"):
        questions(tmp_path, {"path": "scene0007_00"})
