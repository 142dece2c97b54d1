"""Posed photographs in every layout, made from one rendered tour whose true poses are known."""

import io
import json
import struct

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

from tests import camera_oracle as oracle
from tests.needs import library, shared
from tests.runs import make_run, rows
from worldloom.core.errors import InputError
from worldloom.core.seeds import seeded
from worldloom.generators.houses import build_mesh
from worldloom.generators.houses.sampling import draw_house
from worldloom.pipeline import verify
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.rasteriser import Rasteriser

CAMERA = Intrinsics.from_field_of_view(400, 300, 75)
OPENGL = np.diag([1.0, -1, -1, 1])
BLURRED, LOST = 4, 7
# A world with no up axis, as a reconstruction has.
ASKEW = np.eye(4)
ASKEW[:3, :3] = Rotation.from_rotvec([1.1, 0.4, -0.7]).as_matrix()


@pytest.fixture(scope="module")
def tour():
    """Each frame's pose, photograph and depth. The camera steps sideways, and turns, in turn."""
    house = draw_house(seeded("tour"), (1, 1))
    renderer, (x0, y0, x1, y1) = Rasteriser(build_mesh(house)), house.rooms[0].bounds
    frames = []
    for n in range(12):
        x = (x0 + x1) / 2 + 0.3 * (n // 2) - 0.8
        pose = pose_matrix((x, (y0 + y1) / 2 - 0.5, 1.5, -102, 0, 12 * ((n + 1) // 2 % 2)))
        view = renderer.render(pose, CAMERA)
        # Blotches that are fixed to the surfaces give features to match.
        rays = np.dstack(
            [*np.meshgrid(np.arange(400) + 0.5, np.arange(300) + 0.5), np.ones((300, 400))]
        )
        points = rays @ np.linalg.inv(CAMERA.matrix).T * view.depth[..., None] @ pose[:3, :3].T
        cells = np.floor((points + pose[:3, 3]) * 9.1 + 0.37) @ (12.9898, 78.233, 37.719)
        image = Image.fromarray(
            (view.colour * (0.4 + 0.6 * (np.sin(cells) * 4375.85 % 1))[..., None]).astype("u1")
        )
        frames.append(
            (pose, image.filter(ImageFilter.GaussianBlur(3 if n == BLURRED else 0.5)), view.depth)
        )
    return frames


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    elif isinstance(content, np.ndarray):
        np.savetxt(path, content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def depth_image(depth, scale):
    return Image.fromarray((depth * scale).round().astype(np.uint16))


def write_scannet(folder, tour):
    for name in ("color", "depth"):
        save(folder / f"intrinsic/intrinsic_{name}.txt", CAMERA.matrix)
    for n, (pose, image, depth) in enumerate(tour):
        save(folder / f"color/{n}.jpg", image)
        save(folder / f"depth/{n}.png", depth_image(depth, 1000))
        save(folder / f"pose/{n}.txt", np.full((4, 4), -np.inf) if n == LOST else pose)


def write_seven_scenes(folder, tour):
    save(folder / "seq-01/camera-intrinsics.txt", CAMERA.matrix)
    for n, (pose, image, depth) in enumerate(tour):
        stem, depth = folder / f"seq-01/frame-{n:06}", depth.copy()
        depth[:30] = 65.535
        save(stem.with_suffix(".color.png"), image)
        save(stem.with_suffix(".depth.png"), depth_image(depth, 1000))
        save(stem.with_suffix(".pose.txt"), np.full((4, 4), np.inf) if n == LOST else ASKEW @ pose)


def write_tum(folder, tour):
    """With headers and three clocks, as the original folders have."""
    lists = {name: ["# a header", "#"] for name in ("rgb", "depth", "groundtruth")}
    save(folder / "camera-intrinsics.txt", CAMERA.matrix)
    for n, (pose, image, depth) in enumerate(tour):
        save(folder / f"rgb/{n}.png", image)
        save(folder / f"depth/{n}.01.png", depth_image(depth, 5000))
        lists["rgb"].append(f"{n} rgb/{n}.png")
        lists["depth"].append(f"{n}.01 depth/{n}.01.png")
        values = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        lists["groundtruth"] += [" ".join(map(str, [n - 0.004, *values]))] * (n != LOST)
    for name, lines in lists.items():
        save(folder / f"{name}.txt", "\r\n".join(lines))


def reconstructed(folder, tour):
    """Poses at another scale, for photographs that were halved in size afterwards."""
    for n, (pose, image, _) in reversed([*enumerate(tour)]):
        save(folder / f"images/{n}.jpg", image)
        if n != LOST:
            yield f"{n}.jpg", ASKEW @ (pose * [1, 1, 1, 3] / [[1], [1], [1], [3]])


def write_transforms(folder, tour, axes=OPENGL):
    frames = [
        {"file_path": f"./images/{name}", "transform_matrix": (pose @ axes).tolist()}
        for name, pose in reconstructed(folder, tour)
    ]
    lens = {"camera_angle_x": np.radians(75), "w": 800.0, "h": 600.0}
    save(folder / "transforms.json", json.dumps(lens | {"frames": frames}))


def write_transforms_with_opencv_axes(folder, tour):
    write_transforms(folder, tour, np.eye(4))


def colmap_images(folder, tour):
    for name, pose in reconstructed(folder, tour):
        inverse = np.linalg.inv(pose)
        yield name, [*np.roll(Rotation.from_matrix(inverse[:3, :3]).as_quat(), 1), *inverse[:3, 3]]


def write_colmap(folder, tour):
    lens = struct.pack("<QIIQQ3d", 1, 5, 0, 800, 600, 2 * CAMERA.fx, 400, 300)
    images = [
        struct.pack("<I7dI", 1, *pose, 5) + name.encode() + struct.pack("<xQ2dq", 1, 1, 1, -1)
        for name, pose in colmap_images(folder, tour)
    ]
    save(folder / "sparse/0/cameras.bin", lens)
    save(folder / "sparse/0/images.bin", struct.pack("<Q", len(images)) + b"".join(images))


def write_colmap_text(folder, tour):
    images = (f"1 {' '.join(map(str, p))} 5 {name}\n" for name, p in colmap_images(folder, tour))
    save(
        folder / "sparse/cameras.txt",
        f"# cameras\n5 SIMPLE_RADIAL 800 600 {2 * CAMERA.fx} 400 300 0",
    )
    save(folder / "sparse/images.txt", "# images\n" + "1.5 2.5 -1\n".join(images))


WITH_DEPTH = [write_scannet, write_seven_scenes, write_tum]
LAYOUTS = [
    *WITH_DEPTH,
    write_transforms,
    write_transforms_with_opencv_axes,
    write_colmap,
    write_colmap_text,
]


def recording_run(folder, path="capture", name="recipe", samples=60, **keys):
    return make_run(
        folder,
        name,
        environments={
            "video": {"kind": "recording", "scenes": {"path": str(path)}, "image": {"size": 200}}
        },
        **{
            "datasets": [{"kind": "camera_motion", "samples": samples}],
            "curriculum": {"episodes": 40},
        }
        | keys,
    )


def number_of(state):
    return int(json.loads(state)["photo"].split("/")[-1].removeprefix("frame-").split(".")[0])


@pytest.mark.parametrize("write", LAYOUTS)
def test_each_layout_gives_its_photographs_and_their_true_motion(tmp_path, tour, write):
    write(tmp_path / "capture", tour)
    run = recording_run(tmp_path)
    nodes = {node["node"]: node for node in rows(run, "nodes")}
    assert {number_of(node["state"]) for node in nodes.values()} == set(range(12)) - {BLURRED, LOST}
    assert "the photograph is blurred" in str(run.status())
    for node in nodes.values():
        pose, image, _ = tour[number_of(node["state"])]
        [stored] = run.frames(node["scene"], [node["frame"]]).values()
        difference = np.asarray(Image.open(io.BytesIO(stored)), float) - image.resize((200, 150))
        assert np.abs(difference).mean() < 8
        assert abs(oracle.load(node["state"])[1].as_matrix()[2, 2] - pose[2, 2]) < 0.25  # Z is up

    asked = set()
    for sample in rows(run, "samples"):
        first, second = (
            tour[number_of(nodes[sample[end]]["state"])][0] for end in ("source", "target")
        )
        shift, details = second[0, 3] - first[0, 3], json.loads(sample["details"])
        turn = np.degrees(np.arcsin(second[1, 0]) - np.arcsin(first[1, 0]))
        if details["motion"].startswith("turn"):
            assert (
                details["motion"] == ("turn_left" if turn > 0 else "turn_right")
                and abs(shift) < 0.4
            )
        else:
            assert (
                details["motion"] == ("move_right" if shift > 0 else "move_left") and abs(turn) < 13
            )
        if details["question"] != "direction":
            true = abs(shift if details["question"] == "distance" else turn)
            assert float(sample["answer"]) == pytest.approx(true, abs=0.06)
        asked.add(details["question"])
    assert asked == {"direction", "angle", *["distance"] * (write in WITH_DEPTH)}
    assert verify(run.url, workers=1).verified


@pytest.mark.parametrize("write", [write_seven_scenes, write_tum])
def test_rgbd_layouts_are_also_scans_for_views(tmp_path, tour, write, monkeypatch):
    library("open3d")
    monkeypatch.setenv("WORLDLOOM_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "capture", tour[:8])
    views = {"kind": "views", "scenes": {"path": "capture"}, "instances_per_scene": 1}
    run = make_run(tmp_path, until="generate", environments={"scan": views | {"length": "short"}})
    low, high = json.loads(rows(run, "scenes")[0]["spec"])["bounds"]
    assert 1.5 < high[2] - low[2] < 3.6 and max(np.subtract(high, low)[:2]) > 3


def test_poses_that_do_not_fit_their_photographs_are_refused(tmp_path, tour):
    shuffled = [
        (pose @ pose_matrix((0, 0, 0, 5 * n, 0, 0)), *rest) for n, (pose, *rest) in enumerate(tour)
    ]
    write_transforms(tmp_path / "capture", shuffled)
    with pytest.raises(InputError, match="agree with their poses, in any known convention"):
        recording_run(tmp_path)


@pytest.mark.parametrize(
    ("write", "path", "content", "cause"),
    [
        (write_colmap, "sparse/0/images.bin", b"\x09" + b"\0" * 20, "cut short"),
        (write_colmap_text, "sparse/cameras.txt", "5 OPENCV_FISHEYE 8 6 4 4 4 3", "undistort"),
        (
            write_transforms,
            "transforms.json",
            '{"frames": [{}]}',
            "frames.0.file_path field required",
        ),
        (write_transforms, "images/3.jpg", b"", "images/3.jpg is damaged"),
        (write_tum, "groundtruth.txt", "1 2 3", "each line must have 8 values"),
        (lambda *_: None, "notes.txt", "", "found no recording.*COLMAP"),
    ],
)
def test_a_damaged_recording_is_named(tmp_path, tour, write, path, content, cause):
    write(tmp_path / "capture", tour)
    save(tmp_path / "capture" / path, content)
    with pytest.raises(InputError, match=cause):
        recording_run(tmp_path)


def test_kinds_about_actions_are_refused(tmp_path, tour):
    write_tum(tmp_path / "capture", tour)
    with pytest.raises(InputError, match="do not tell what its actions do"):
        recording_run(tmp_path, datasets=["path_to_view"])


def test_the_sequences_of_one_room_share_a_split(tmp_path, tour):
    write_seven_scenes(tmp_path / "chess", tour[:6])
    (tmp_path / "chess/seq-01").rename(tmp_path / "chess/seq-02")
    write_seven_scenes(tmp_path / "chess", tour[6:])
    scenes = rows(recording_run(tmp_path, "chess/seq-*", until="generate"), "scenes")
    assert len(scenes) == 2 and len({scene["split_key"] for scene in scenes}) == 1


@pytest.mark.slow
def test_a_real_sequence_gives_samples_as_it_lies(tmp_path):
    run = recording_run(tmp_path, shared("data/photos/cabinet"), samples=20)
    assert len(rows(run, "samples")) == 20 and verify(run.url, workers=1).verified


@pytest.mark.slow
def test_two_layouts_of_real_photographs_give_the_same_answers(tmp_path):
    answers = []
    for name, path in (("nerf", "room/transforms.json"), ("colmap", "room/sparse/0")):
        datasets = [{"kind": "camera_motion", "questions": ["direction"], "samples": 2000}]
        run = recording_run(tmp_path, shared(f"data/photos/{path}"), name, datasets=datasets)
        photos = {node["node"]: json.loads(node["state"])["photo"] for node in rows(run, "nodes")}
        assert "images/0017.jpg" not in photos.values() and len(photos) == 34
        samples = run.table("samples").to_table(["source", "target", "details"]).to_pylist()
        answers.append(
            {
                (photos[s["source"]], photos[s["target"]]): json.loads(s["details"])["motion"]
                for s in samples
            }
        )
    assert len(answers[0]) > 200 and answers[0] == answers[1]
