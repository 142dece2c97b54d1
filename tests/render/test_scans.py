import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial import KDTree

from tests import needs
from tests.render.sample_files import (
    BLUE,
    GREEN,
    RED,
    load_path,
    normals,
    pcd,
    ply,
    png,
    reader,
    rgb_columns,
    room,
)
from worldloom.core.errors import InputError
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.mesh_files import pack_mesh
from worldloom.render.rasteriser import Rasteriser
from worldloom.render.scans import mesh_from_points, mesh_from_rgbd, read_points
from worldloom.render.scans.pcd import read_pcd
from worldloom.render.usability import flaw_of

CAMERA = Intrinsics.from_field_of_view(96, 96, 80)
ROOM = np.array([2.4, 2.0, 2.0])


@pytest.fixture
def open3d():
    return needs.library("open3d")


def room_points():
    """An empty room with a blue floor, a green wall at y = 0, red walls and no ceiling."""
    vertices, quads = room(ROOM, furniture=())
    draw = np.random.default_rng(0)
    corners = vertices[draw.choice(quads[:5], 16_000)]
    u, v = draw.random((2, len(corners), 1))
    points = corners[:, 0] * (1 - u - v) + corners[:, 1] * u + corners[:, 3] * v
    colours = np.where(points[:, 2:] == 0, BLUE, np.where(points[:, 1:2] == 0, GREEN, RED))
    return points + draw.normal(0, 0.003, points.shape), colours


def fuse(files, **declared):
    return mesh_from_rgbd("scan", reader(files), list(files), **declared)


def matrix_text(matrix):
    return "\n".join(" ".join(map(str, row)) for row in matrix)


def wall_recording(per_metre=1):
    """Three views of the wall y = 2, red where x < 0.3 and blue elsewhere.

    As in ScanNet, the colour camera has more pixels and another field of view.
    """
    files = {
        "intrinsic/intrinsic_depth.txt": "80 0 39.5\n0 80 29.5\n0 0 1",
        "intrinsic/intrinsic_color.txt": "120 0 99.5 0\n0 120 59.5 0\n0 0 1 0\n0 0 0 1",
    }
    for number, x in ((0, -0.2), (2, 0.0), (10, 0.2)):
        is_red = x + (np.arange(200) - 99.5) / 120 * 2 < 0.3
        files[f"color/{number}.png"] = png([np.where(is_red[:, None], RED, BLUE)] * 120)
        files[f"depth/{number}.png"] = png(np.full((60, 80), 2000), np.uint16)
        pose = pose_matrix((x * per_metre, 0, per_metre, -90, 0, 0))
        files[f"pose/{number}.txt"] = matrix_text(pose)
    return files


def shared_recording():
    folder = needs.shared("data/rgbd/living_room")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


class TestPcd:
    @pytest.mark.parametrize("options", [{"write_ascii": True}, {}, {"compressed": True}])
    def test_what_open3d_writes_is_read(self, open3d, tmp_path, options):
        points, colours = room_points()
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud.colors = open3d.utility.Vector3dVector(colours / 255)
        open3d.io.write_point_cloud(str(tmp_path / "a.pcd"), cloud, **options)
        read_points, read_colours = read_pcd("a.pcd", (tmp_path / "a.pcd").read_bytes())
        np.testing.assert_allclose(read_points, points, atol=1e-6)
        assert np.array_equal(read_colours, colours)

    def test_a_laser_scan_is_read_as_open3d_reads_it(self, open3d):
        path = needs.shared("data/scenes/room_scan1.pcd")
        theirs = np.asarray(open3d.io.read_point_cloud(str(path)).points)
        assert np.array_equal(read_pcd("a.pcd", path.read_bytes())[0], theirs)

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_text_may_be_saved_on_windows(self, encoding):
        clean = pcd([[1, 2, 3], [4, 5, 6]], [RED, GREEN], "ascii")
        saved = clean.decode().replace("\n", "\r\n").encode(encoding)
        np.testing.assert_equal(read_pcd("a.pcd", saved), read_pcd("a.pcd", clean))

    def test_an_old_header_with_padding_is_read(self):
        header = b"VERSION .5\nFIELDS X _ Y _ Z\nSIZE 4 1 4 1 4\nTYPE F U F U F\nWIDTH 1\nDATA "
        row = np.array([(1, 0, 2, 0, 3)], "<f4,u1,<f4,u1,<f4").tobytes()
        for body in (b"binary\n" + row, b"ascii\n1,0\t0 2 0 3 \n"):
            assert read_pcd("a.pcd", header + body)[0].tolist() == [[1, 2, 3]]

    @pytest.mark.parametrize("layout", ["ascii", "binary", "binary_compressed"])
    def test_a_truncated_file_is_refused(self, layout):
        with pytest.raises(InputError, match=r"a\.pcd: it ends before the 50 points"):
            read_pcd("a.pcd", pcd(np.ones((50, 3)), layout=layout)[:-20])


class TestPointClouds:
    def test_a_room_gets_inward_walls_in_its_colours_and_nothing_else(self, open3d):
        points, colours = room_points()
        strays = [[np.nan] * 3, [40, 1, 1], [1.2, 1, 1], [1e30, 0, 0], *points[:20] / 50 + 300]
        points, colours = np.vstack([points, strays]), np.vstack([colours, [RED] * len(strays)])
        y_up_mm = points[:, [0, 2, 1]] * [1000, 1000, -1000]
        data = ply(y_up_mm, layout="binary_little_endian", vertex=rgb_columns(colours))
        mesh = mesh_from_points("ROOM.PLY", data, up="y", units="mm")

        to_walls = np.column_stack([mesh.vertices, ROOM[:2] - mesh.vertices[:, :2]])
        errors = np.abs(to_walls).min(axis=1)
        assert np.median(errors) < 0.015 and errors.max() < 0.1
        areas = np.linalg.norm(normals(mesh), axis=1)
        assert areas.sum() == pytest.approx(2.4 * 2 + 2 * (2.4 + 2) * 2, rel=0.07)
        inwards = (normals(mesh) * (ROOM / 2 - mesh.vertices[mesh.triangles[:, 0]])).sum(axis=1)
        assert areas[inwards > 0].sum() > 0.99 * areas.sum()
        for place, colour in (((1, 1, 0), BLUE), ((1, 0, 1), GREEN), ((0, 1, 1), RED)):
            assert tuple(mesh.colours[KDTree(mesh.vertices).query(place)[1]]) == colour

    def test_a_laser_scan_looks_like_a_room_from_the_scanner(self, open3d):
        data = needs.shared("data/scenes/room_scan1.pcd").read_bytes()
        mesh, points = mesh_from_points("a.pcd", data), read_pcd("a.pcd", data)[0]
        assert np.median(KDTree(mesh.vertices).query(points)[0]) < 0.03
        assert KDTree(points).query(mesh.vertices)[0].max() < 0.3

        rasteriser = Rasteriser(mesh)
        poses = [pose_matrix((0, 0, 0, -95, 0, turn)) for turn in range(0, 360, 60)]
        views = [rasteriser.render(pose, CAMERA) for pose in poses]
        assert [flaw_of(view) for view in views] == [None] * 6
        assert max(view.back_share for view in views) < 0.05
        tints = [view.colour[view.depth > 0].mean(axis=0) for view in views]
        assert KDTree(tints).query(tints, k=2)[0][:, 1].min() > 5

    @pytest.mark.parametrize(
        ("points", "message"),
        [
            (room_points()[0][:100], "it has 100 valid points"),
            (np.full((1000, 3), np.nan), "it has 0 valid points"),
            (room_points()[0] * 1000, "too large .*`units: mm`"),
            (np.random.default_rng(0).random((1000, 3)) * 50, "too far apart"),
        ],
    )
    def test_clouds_that_make_no_scene_are_refused(self, points, message):
        with pytest.raises(InputError, match=rf"a\.pcd: .*{message}"):
            mesh_from_points("a.pcd", pcd(points))


class TestSplats:
    def test_a_room_keeps_its_colours_and_loses_its_haze(self, open3d):
        points, colours = room_points()
        haze = np.random.default_rng(1).random((4000, 3)) * [0.6, 0.6, 0.01] + 0.8
        harmonics = (np.vstack([colours, haze * 0]) / 255 - 0.5) / 0.28209479177387814
        columns = {f"float f_dc_{i}": harmonics[:, i] for i in range(3)}
        columns["float opacity"] = [3.0] * len(points) + [-6.0] * len(haze)
        data = ply(np.vstack([points, haze]), layout="binary_little_endian", vertex=columns)
        mesh = mesh_from_points("point_cloud.ply", data)
        tree = KDTree(mesh.vertices)
        for place, colour in (((1, 1, 0), BLUE), ((1, 0, 1), GREEN), ((0, 1, 1), RED)):
            assert tuple(mesh.colours[tree.query(place)[1]]) == colour
        assert tree.query(haze)[0].min() > 0.3

    def test_compressed_splats_are_unpacked_by_chunk(self):
        bounds = [f"{end}_{axis}" for end in ("min", "max") for axis in "xyz"]
        lines = ["ply", "format ascii 1.0", "element chunk 3"]
        lines += [f"property float {name}" for name in bounds] + ["element vertex 600"]
        lines += ["property uint packed_position", "property uint packed_color", "end_header"]
        lines += [f"{chunk} 0 0 {chunk + 1} 2 3" for chunk in range(3)]
        lines += [f"{2047 << 21 | 0 << 11 | 2047} {0xFF8000FF}"] * 599 + ["0 0"]
        points, colours = read_points("a.ply", "\n".join(lines).encode())
        assert points.tolist() == [[1 + row // 256, 0, 3] for row in range(599)]
        assert (colours == [255, 128, 0]).all()


@pytest.mark.parametrize("layout", ["binary_little_endian", "binary_big_endian"])
def test_a_ply_cloud_may_pack_its_colours_in_one_number(layout):
    points, colours = (each[:600] for each in room_points())
    data = ply(points, layout=layout, vertex={"int rgb": colours @ [1 << 16, 1 << 8, 1]})
    assert np.array_equal(read_points("a.ply", data)[1], colours)


class TestRecordings:
    def test_fusion_agrees_with_the_reference_mesh(self, open3d):
        meshes = fuse(shared_recording()), load_path(needs.shared("data/scenes/living_room.ply"))
        pose = pose_matrix((0, 0.3, 0.6, -95, 0, 0))
        fused, reference = (Rasteriser(mesh).render(pose, CAMERA) for mesh in meshes)
        both = (fused.depth > 0) & (reference.depth > 0)
        assert both.sum() > 0.9 * (reference.depth > 0).sum()
        assert np.mean(np.abs(fused.depth - reference.depth)[both] < 0.02) > 0.9
        assert np.abs(fused.colour.astype(int) - reference.colour)[both].mean() < 8
        assert fused.back_share < 0.01

    @pytest.mark.parametrize(("units", "per_metre"), [(None, 1), ("mm", 1000)])
    def test_colour_of_another_size_lands_in_its_place(self, open3d, units, per_metre):
        mesh = fuse(wall_recording(per_metre), units=units)
        x, y, _ = mesh.vertices.T
        np.testing.assert_allclose(y, 2, atol=0.01)
        assert (mesh.colours[x < 0.25] == RED).all() and (mesh.colours[x > 0.35] == BLUE).all()
        assert x.min() < -1 and x.max() > 1

    def test_lost_and_blind_frames_are_skipped(self, open3d):
        clean = wall_recording()
        extra = {
            "color/11.png": clean["color/0.png"],
            "depth/11.png": png(np.full((60, 80), 900), np.uint16),
            "pose/11.txt": "-inf -inf -inf -inf\r\n" * 4,
            "color/12.PNG": clean["color/0.png"],
            "depth/12.png": png(np.zeros((60, 80)), np.uint16),
            "pose/12.txt": clean["pose/0.txt"].encode("utf-16"),
            "depth/Thumbs.db": b"",
        }
        assert pack_mesh(fuse(clean | extra)) == pack_mesh(fuse(clean))

    @pytest.mark.parametrize(
        ("prefix", "replacement", "message"),
        [
            ("pose/", None, "no frames in pose/"),
            ("color/2", None, r"color/ lacks frame 2 \(1 of 3"),
            ("intrinsic/intrinsic_depth", None, r"intrinsic_depth\.txt is missing"),
            ("intrinsic/intrinsic_depth", "0 " * 16, "not a pinhole camera"),
            ("intrinsic/intrinsic_color", "900 0 648 0 900 484 0 0 1", "images of another size"),
            ("pose/", "-1.#INF " * 16, "every pose is marked as lost"),
            ("pose/2", "1 0 0", r"pose/2\.txt: it holds 3 numbers"),
            ("pose/2", "1 0 0 0 0 1 0 0 0 0 1 0 4 5 6 1", r"pose/2\.txt: .*row by row"),
            ("depth/2", png(np.ones((60, 80))), r"depth/2\.png: .*16-bit"),
            ("color/2", b"\xff\xd8", r"color/2\.png is damaged"),
            ("depth/", png(np.full((60, 80), 20_000), np.uint16), "fuse to no surface"),
            ("depth/2", png(np.ones((30, 40)), np.uint16), r"depth/2\.png: its size differs"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_missing_or_wrong_piece_is_named(self, open3d, prefix, replacement, message):
        files = {
            path: replacement if path.startswith(prefix) else data
            for path, data in wall_recording().items()
        }
        with pytest.raises(InputError, match=f"^scan.*{message}"):
            fuse({path: data for path, data in files.items() if data is not None})

    def test_poses_in_undeclared_millimetres_are_named(self):
        with pytest.raises(InputError, match=r"jumps 200 m .*`units: mm`"):
            fuse(wall_recording(per_metre=1000))


def digest_of_both_kinds():
    meshes = mesh_from_points("a.pcd", pcd(*room_points())), fuse(shared_recording())
    return hashlib.sha256(b"".join(map(pack_mesh, meshes))).hexdigest()


@pytest.mark.slow
def test_the_bytes_repeat_in_a_process_with_other_thread_counts(open3d):
    expected = digest_of_both_kinds()
    script = (
        "import open3d, tests.render.test_scans as scans\n"
        "if hasattr(open3d.utility, 'set_max_threads'): open3d.utility.set_max_threads(1)\n"
        "print(scans.digest_of_both_kinds())"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=needs.ROOT, env=environment, text=True)
    assert output.strip() == expected
