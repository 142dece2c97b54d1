"""Each format's features, as they come out of `load_mesh`."""

import numpy as np
import pytest

from tests import needs
from tests.render.sample_files import (
    BLUE,
    GREEN,
    RED,
    WALL,
    WALL_TRIANGLES,
    Gltf,
    halves,
    load,
    load_path,
    normals,
    ply,
    png,
    rgb_columns,
    room,
    two_texture_gltf,
    two_texture_obj,
)
from worldloom.core.errors import InputError
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.mesh import NO_TEXTURE
from worldloom.render.mesh_files import NoFacesError, pack_mesh
from worldloom.render.rasteriser import Rasteriser

LAYOUTS = ["ascii", "binary_little_endian", "binary_big_endian"]
CORNER_COLOURS = [RED, GREEN, BLUE, (51, 102, 204)]
WALL_OBJ = "v 0 0 0\nv 2 0 0\nv 2 0 2\nv 0 0 2\n"


def pixels(mesh, *places):
    """The colours seen at places (x, z) of the plane y = 0."""
    rasteriser, camera = Rasteriser(mesh), Intrinsics.from_field_of_view(9, 9, 2)
    views = [rasteriser.render(pose_matrix((x, -1, z, -90, 0, 0)), camera) for x, z in places]
    return [tuple(view.colour[4, 4].tolist()) for view in views]


def two_texture_ply():
    square = [0, 0, 1, 0, 1, 1, 0, 1]
    data = ply(
        [*WALL, [4, 0, 0], [4, 0, 2]],
        [[0, 1, 2, 3], [1, 4, 5, 2]],
        "binary_little_endian",
        face={"list uchar float texcoord": [square, square], "int texnumber": [0, 1]},
        comments=["TextureFile a.png", "TextureFile b.png"],
    )
    return {"walls.ply": data, "a.png": halves(RED, GREEN), "b.png": halves(BLUE, RED)}


@pytest.mark.parametrize(
    "files",
    [
        two_texture_obj(),
        two_texture_ply(),
        {"walls.glb": two_texture_gltf().glb()},
        {"walls.gltf": two_texture_gltf().text()},
        {"beside.gltf": two_texture_gltf().text("a%20b.bin"), "a b.bin": two_texture_gltf().binary},
    ],
    ids=lambda files: next(iter(files)),
)
def test_two_textures_give_known_pixels(files):
    mesh = load(files)
    assert pixels(mesh, (1, 1.5), (1, 0.5), (3, 1.5), (3, 0.5)) == [RED, GREEN, BLUE, RED]
    assert normals(mesh).sum(axis=0).tolist() == [0, -8, 0]


@pytest.mark.parametrize("files", [two_texture_obj(), two_texture_ply()], ids=["obj", "ply"])
def test_a_missing_or_broken_texture_is_named(files):
    with pytest.raises(InputError, match=r"walls\.\w+: its texture b\.png is damaged"):
        load(files | {"b.png": files["b.png"][:50]})
    with pytest.raises(InputError, match=r"walls\.\w+: its texture b\.png is missing; put it"):
        load({name: data for name, data in files.items() if name != "b.png"})


def test_sixteen_bit_textures_are_scaled():
    files = two_texture_obj() | {"a.png": png([[0x8000]], np.uint16)}
    assert load(files).textures[0].tolist() == [[[128] * 3]]


class TestPly:
    @pytest.mark.parametrize("layout", LAYOUTS)
    @pytest.mark.parametrize(("kind", "scale"), [("uchar", 1), ("float", 1 / 255), ("ushort", 257)])
    def test_vertices_faces_and_colours_are_kept(self, layout, kind, scale):
        columns = rgb_columns(np.array(CORNER_COLOURS) * scale, kind)
        mesh = load({"a.ply": ply(WALL, WALL_TRIANGLES, layout, vertex=columns)})
        assert mesh.vertices.tolist() == WALL.tolist()
        assert mesh.triangles.tolist() == WALL_TRIANGLES.tolist()
        assert mesh.colours.tolist() == np.array(CORNER_COLOURS).tolist()

    def test_vertex_colours_give_known_pixels(self):
        data = ply(WALL, WALL_TRIANGLES, vertex=rgb_columns([RED, RED, BLUE, BLUE]))
        np.testing.assert_allclose(pixels(load({"a.ply": data}), (1, 0.5)), [(191, 0, 64)], atol=2)

    @pytest.mark.parametrize("layout", LAYOUTS)
    @pytest.mark.parametrize("order", [1, -1])
    def test_polygons_of_mixed_sizes_keep_their_own_colours(self, layout, order):
        faces, colours = [[0, 1, 2, 3], [1, 4, 2]][::order], [GREEN, BLUE][::order]
        mesh = load({"a.ply": ply([*WALL, [4, 0, 0]], faces, layout, face=rgb_columns(colours))})
        assert pixels(mesh, (0.3, 1.5), (1.8, 0.5), (2.2, 0.5)) == [GREEN, GREEN, BLUE]

    def test_texture_coordinates_may_be_on_vertices(self):
        uvs = {"float s": [0, 1, 1, 0], "float t": [0, 0, 1, 1]}
        data = ply(WALL, WALL_TRIANGLES, vertex=uvs, comments=["TextureFile My Wall.png"])
        mesh = load({"a.ply": data, "My Wall.png": halves(RED, GREEN)})
        assert pixels(mesh, (1, 1.5), (1, 0.5)) == [RED, GREEN]

    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_points_alone_are_told_apart(self, layout):
        with pytest.raises(NoFacesError, match=r"a\.ply"):
            load({"a.ply": ply(WALL, [], layout)})

    def test_a_bad_number_is_found_by_line(self):
        data = ply(WALL, WALL_TRIANGLES).replace(b"2.0 0.0 2.0", b"2;0 0.0 2.0")
        with pytest.raises(InputError, match=r"a\.ply, line 12: '2;0' is not a number"):
            load({"a.ply": data})

    def test_a_scan_matches_open3d(self):
        path = needs.shared("data/scenes/living_room.ply")
        theirs, ours = needs.library("open3d").io.read_triangle_mesh(str(path)), load_path(path)
        corners = np.asarray(theirs.triangles)
        assert np.array_equal(ours.vertices[ours.triangles], np.asarray(theirs.vertices)[corners])
        colours = np.rint(np.asarray(theirs.vertex_colors) * 255)
        assert np.array_equal(ours.colours[ours.triangles], colours[corners])


class TestObj:
    def test_negative_indices_count_back_from_the_latest_vertex(self):
        relative = WALL_OBJ + "f -4 -3 -2 -1\nv 4 0 0\nf 2 -1 -3\n"
        absolute = WALL_OBJ + "v 4 0 0\nf 1 2 3 4\nf 2 5 3\n"
        assert pack_mesh(load({"a.obj": relative})) == pack_mesh(load({"a.obj": absolute}))

    def test_lines_may_be_continued_but_comments_not(self):
        wrapped = "# from C:\\models\\\n" + WALL_OBJ + "f 1 2 \\\n 3 4 # a quad\n"
        plain = WALL_OBJ + "f 1 2 3 4"
        assert pack_mesh(load({"a.obj": wrapped})) == pack_mesh(load({"a.obj": plain}))

    @pytest.mark.parametrize(
        "forms", [["{0}"], ["{0}/{1}"], ["{0}//1"], ["{0}/{1}/1"], ["{0}/{1}", "{0}//1"], ["-{0}"]]
    )
    @pytest.mark.parametrize("vertex_width", [3, 4, 6])
    def test_long_runs_of_lines_are_read_like_single_lines(self, forms, vertex_width):
        draw = np.random.default_rng(0)
        lines = [f"v {' '.join(map(str, row))}" for row in draw.random((40, vertex_width))]
        lines += [f"vt {u} {v} 0" for u, v in draw.random((40, 2))]
        for form in forms * 20:
            lines.append(
                "f " + " ".join(form.format(*pair) for pair in draw.integers(1, 41, (4, 2)))
            )
        meshes = [
            load(
                two_texture_obj()
                | {"walls.obj": gap.join(["mtllib walls.mtl\nusemtl first", *lines])}
            )
            for gap in ("\n", "\n\n")
        ]
        assert pack_mesh(meshes[0]) == pack_mesh(meshes[1])

    def test_vertex_colours_are_kept(self):
        mesh = load({"a.obj": "v 0 0 0 1 0 0\nv 2 0 0 0 1 0\nv 2 0 2 0 0 1\nf 1 2 3"})
        assert mesh.colours.tolist() == np.array([RED, GREEN, BLUE]).tolist()

    def test_plain_materials_keep_their_hue(self):
        text = f"mtllib a.mtl b.mtl\n{WALL_OBJ}usemtl Red #1\nf 1 2 3\nusemtl Red #2\nf 1 3 4\n"
        libraries = {"a.mtl": "newmtl Red #1\nKd 1 0 0", "b.mtl": "newmtl Red #2\nKd 1 0 .5"}
        mesh = load({"a.obj": text} | libraries)
        first, second = np.array(pixels(mesh, (1.5, 0.5), (0.5, 1.5)))
        np.testing.assert_allclose([first, second] / first[0], [[1, 0, 0], [1, 0, 0.5]], atol=0.01)
        assert (mesh.texture_ids == NO_TEXTURE).all()

    def test_objects_get_their_own_ids(self):
        assert load(two_texture_obj()).object_ids.tolist() == [0, 0, 1, 1]

    @pytest.mark.parametrize("first_corner", range(6))
    def test_a_concave_floor_is_not_overfilled(self, first_corner):
        outline = np.roll([[0, 0], [3, 0], [3, 1], [1, 1], [1, 3], [0, 3]], first_corner, axis=0)
        mesh = load({"a.obj": "".join(f"v {x} {y} 0\n" for x, y in outline) + "f 1 2 3 4 5 6"})
        assert (normals(mesh)[:, 2] > 0).all()
        assert normals(mesh)[:, 2].sum() == 5

    @pytest.mark.parametrize(
        ("written", "stored"),
        [
            ("maps\\old brick.png", "maps/old brick.png"),
            ("C:\\Users\\zoë\\é.png", "é.png"),
            ("/home/zoe/brick.png", "textures/brick.png"),
            ("../maps/brick.png", "../maps/brick.png"),
            ("brick.PNG", "brick.png"),
            ('-bm 1.0 -clamp off -s 1 1 1 "brick.png"', "brick.png"),
        ],
    )
    def test_textures_are_found_as_exporters_name_them(self, written, stored):
        files = two_texture_obj()
        files[stored] = files.pop("a.png")
        files["walls.mtl"] = files["walls.mtl"].replace("a.png", written)
        assert pack_mesh(load(files)) == pack_mesh(load(two_texture_obj()))

    def test_an_absolute_path_is_never_opened(self):
        files = two_texture_obj() | {"/maps/c.png": halves(RED, RED)}
        files["walls.mtl"] = files["walls.mtl"].replace("a.png", "/maps/c.png")
        with pytest.raises(InputError, match="is missing"):
            load(files)

    def test_textures_are_relative_to_their_library(self):
        files = two_texture_obj()
        text = files.pop("walls.obj").replace("walls.mtl", "art\\walls.mtl")
        moved = {"a.obj": text} | {f"art/{name}": data for name, data in files.items()}
        assert pack_mesh(load(moved)) == pack_mesh(load(two_texture_obj()))

    def test_a_map_may_be_scaled_and_moved(self):
        files = two_texture_obj()
        files["walls.mtl"] = files["walls.mtl"].replace("a.png", "-s 1 2 -o 0 0.5 a.png")
        assert pixels(load(files), (1, 0.25), (1, 0.75), (1, 1.25)) == [RED, GREEN, RED]

    def test_lost_materials_are_named(self):
        files = two_texture_obj()
        with pytest.raises(InputError, match=r"material second, which walls\.mtl does not define"):
            load(files | {"walls.mtl": "newmtl first"})
        with pytest.raises(InputError, match=r"material library walls\.mtl is missing"):
            load({"walls.obj": files["walls.obj"]})

    @pytest.mark.parametrize("line", ["v 1 2", "v 1,2,3", "f 0 1 2", "f -21 1 2", "vt"])
    def test_a_bad_line_is_found(self, line):
        faces = "f 1 2 3\n" * 20
        with pytest.raises(InputError, match=rf"a\.obj, line 21: '{line}'"):
            load({"a.obj": f"{WALL_OBJ * 5}{line}\n{faces}"})


class TestGltf:
    def test_nested_transforms_apply_from_the_inside_out(self):
        gltf = Gltf()
        quarter_turn_about_z = [0, 0, 0.5**0.5, 0.5**0.5]
        gltf.json["nodes"] = [
            {"children": [1], "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 10, 20, 30, 1]},
            {"mesh": 0, "translation": [1, 0, 0], "rotation": quarter_turn_about_z},
            {"mesh": 0, "translation": [-99, 0, 0]},  # in no scene
        ]
        gltf.json["nodes"][1]["scale"] = [3, 1, 1]
        mesh = load({"a.glb": gltf.glb()}, up="z")
        np.testing.assert_allclose(mesh.bounds, [[11, 20, 30], [11, 26, 32]], atol=1e-5)

    def test_a_mirrored_copy_still_faces_outwards_and_has_its_own_id(self):
        gltf = Gltf()
        gltf.json["scenes"][0]["nodes"].append(gltf.add("nodes", {"mesh": 0, "scale": [-1, 1, 1]}))
        mesh = load({"a.glb": gltf.glb()}, up="z")
        assert normals(mesh).tolist() == [[0, -2, 0]] * 4
        assert mesh.object_ids.tolist() == [0, 0, 1, 1]

    def test_gpu_instances_are_placed(self):
        gltf = Gltf()
        places = {"TRANSLATION": gltf.accessor([[0, 0, 0], [0, 1, 0], [0, 5, 0]], "f4")}
        gltf.json["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": places}}
        mesh = load({"a.glb": gltf.glb()}, up="z")
        assert mesh.vertices[mesh.triangles[::2, 0], 1].tolist() == [0, 1, 5]
        assert mesh.object_ids.tolist() == [0, 0, 1, 1, 2, 2]

    def test_strided_normalised_colours_are_linear_and_take_the_factor(self):
        gltf = Gltf()
        colours = gltf.accessor([RED, GREEN, BLUE, (55, 0, 0)], "u1", padding=1, normalized=True)
        gltf.primitive["attributes"]["COLOR_0"] = colours
        material = {"pbrMetallicRoughness": {"baseColorFactor": [1, 0.5, 1, 1]}}
        gltf.primitive["material"] = gltf.add("materials", material)
        expected = [[255, 0, 0], [0, 188, 0], [0, 0, 255], [128, 0, 0]]
        assert load({"a.glb": gltf.glb()}).colours.tolist() == expected

    def test_the_factor_tints_a_texture(self):
        gltf = two_texture_gltf()
        gltf.json["materials"][0]["pbrMetallicRoughness"]["baseColorFactor"] = [0.5, 1, 1, 1]
        np.testing.assert_allclose(
            pixels(load({"a.glb": gltf.glb()}), (1, 1.5)), [(188, 0, 0)], 0, 1
        )

    def test_a_texture_transform_moves_the_coordinates(self):
        gltf = two_texture_gltf()
        transform = {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.25]}
        extensions = {"KHR_texture_transform": transform}
        gltf.primitive["material"] = gltf.textured(halves(RED, GREEN), extensions=extensions)
        expected = [[0.25, 1], [0.25, 0.5], [0, 0.5], [0, 1]]
        np.testing.assert_allclose(load({"a.glb": gltf.glb()}).uvs[:4], expected, atol=1e-6)

    def test_quantised_and_sparse_positions(self):
        gltf = Gltf()
        sparse = {
            "count": 1,
            "indices": {"bufferView": gltf.view(b"\3"), "componentType": 5121},
            "values": {"bufferView": gltf.view(np.array([-1, 0, 7], "i2").tobytes())},
        }
        gltf.primitive["attributes"]["POSITION"] = gltf.accessor(WALL, "i2", 1, sparse=sparse)
        gltf.json["extensionsRequired"] = ["KHR_mesh_quantization"]
        mesh = load({"a.glb": gltf.glb()}, up="z")
        assert mesh.vertices.tolist() == [*WALL[:3].tolist(), [-1, 0, 7]]

    @pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
    def test_strips_and_fans_keep_their_winding(self, mode, order):
        gltf = Gltf(WALL[order])
        del gltf.primitive["indices"]
        gltf.primitive["mode"] = mode
        assert normals(load({"a.glb": gltf.glb()}, up="z")).tolist() == [[0, -2, 0]] * 2

    def test_an_unknown_required_extension_is_named(self):
        gltf = Gltf()
        gltf.json["extensionsRequired"] = ["ACME_voxels"]
        with pytest.raises(InputError, match=r"a\.glb: it requires ACME_voxels.*without that"):
            load({"a.glb": gltf.glb()})

    def test_missing_companions_are_named(self):
        gltf = two_texture_gltf()
        with pytest.raises(InputError, match=r"its buffer data\.bin is missing"):
            load({"a.gltf": gltf.text("data.bin")})
        gltf.primitive["material"] = gltf.textured("old%20brick.png")
        with pytest.raises(InputError, match=r"its texture old brick\.png is missing"):
            load({"a.glb": gltf.glb()})

    def test_a_cycle_of_nodes_is_refused(self):
        gltf = Gltf()
        gltf.json["nodes"][0]["children"] = [0]
        with pytest.raises(InputError, match="node 0 is its own ancestor"):
            load({"a.glb": gltf.glb()})

    def test_a_house_matches_open3d(self):
        path = needs.shared("data/scenes/small_house.glb")
        theirs = needs.library("open3d").io.read_triangle_mesh(str(path))
        ours = load_path(path, up="z")
        corners = np.asarray(theirs.vertices)[np.asarray(theirs.triangles)]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
        # Moments of area depend on every triangle's place and winding, but not on their order.
        our_centres = ours.vertices[ours.triangles].mean(axis=1)
        np.testing.assert_allclose(
            normals(ours).T @ our_centres, areas.T @ corners.mean(axis=1), atol=0.01
        )
        assert (len(ours.textures), len(set(ours.object_ids))) == (35, 70)


@pytest.mark.parametrize("filler", [None, (255, 255, 255)])
def test_a_colourless_room_gets_a_shade_for_each_direction(filler):
    vertices, quads = room()
    columns = filler and rgb_columns([filler] * len(vertices))
    mesh = load({"a.ply": ply(vertices, quads, vertex=columns)})
    axes = np.abs(normals(mesh)).argmax(axis=1)
    shades = [mesh.colours[mesh.triangles[axes == axis], 0].astype(int) for axis in range(3)]
    assert shades[0].max() + 15 < shades[1].min() <= shades[1].max() < shades[2].min() - 15


def test_broken_triangles_and_unused_vertices_are_dropped():
    vertices = [[9, 9, 9], *WALL, [np.nan, 0, 0], [1, 0, 0], [np.inf, 0, 0], [3e38, 0, 0]]
    broken = [[1, 1, 2], [1, 2, 5], [1, 6, 2], [1, 3, 7], [1, 3, 8], [1, 2]]
    mesh = load({"a.ply": ply(vertices, [*broken, *(WALL_TRIANGLES + 1)])})
    assert pack_mesh(mesh) == pack_mesh(load({"a.ply": ply(WALL, WALL_TRIANGLES)}))
