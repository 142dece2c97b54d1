"""Small mesh files written by the tests, and a way to load them from memory."""

import base64
import io
import json
import struct

import numpy as np
from PIL import Image

from worldloom.render.mesh_files import load_mesh

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
# An upright square, two metres a side, that faces −Y.
WALL = np.array([[0, 0, 0], [2, 0, 0], [2, 0, 2], [0, 0, 2]], dtype=float)
WALL_TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])


def reader(files):
    def read(path):
        if path not in files:
            raise FileNotFoundError(path)
        return files[path].encode() if isinstance(files[path], str) else files[path]

    return read


def load(files, **declared):
    """Load the first of the files."""
    return load_mesh(next(iter(files)), reader(files), **declared)


def load_path(path, **declared):
    return load_mesh(path.name, lambda name: (path.parent / name).read_bytes(), **declared)


def normals(mesh):
    """Each is as long as its triangle's area."""
    a, b, c = mesh.vertices[mesh.triangles.T].astype(float)
    return np.cross(b - a, c - a) / 2


def png(pixels, dtype=np.uint8):
    data = io.BytesIO()
    Image.fromarray(np.array(pixels, dtype=dtype)).save(data, "PNG")
    return data.getvalue()


def halves(top, bottom):
    """A texture that shows which way up it is."""
    return png([[top] * 8] * 4 + [[bottom] * 8] * 4)


def box(low, high):
    """Corners and outward quads."""
    corners = [[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)]
    quads = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    return np.where(corners, high, low).astype(float), np.array(quads)


def room(size=(6, 5, 2.6), furniture=(((1, 1, 0), (3, 2, 0.8)), ((4, 3, 0), (5, 4.4, 1.1)))):
    """Walls that face inwards and boxes that face outwards, in metres with Z up."""
    vertices, quads = box((0, 0, 0), size)
    quads = quads[:, ::-1]
    for corners, faces in (box(*piece) for piece in furniture):
        vertices, quads = np.vstack([vertices, corners]), np.vstack([quads, faces + len(vertices)])
    return vertices, quads


def ply(vertices, faces=(), layout="ascii", *, vertex=None, face=None, comments=()):
    """`vertex` and `face` hold further columns, as {"type name": values}."""
    codes = {"uchar": "B", "ushort": "H", "int": "i", "float": "f"}
    columns = {f"float {axis}": np.array(vertices)[:, i] for i, axis in enumerate("xyz")}
    tables = {
        "vertex": columns | (vertex or {}),
        "face": {"list uchar int vertex_indices": faces} | (face or {}),
    }
    header = ["ply", f"format {layout} 1.0", *(f"comment {each}" for each in comments)]
    body = []
    for label, table in tables.items():
        rows = list(zip(*table.values(), strict=True))
        header += [f"element {label} {len(rows)}", *(f"property {column}" for column in table)]
        for row in rows:
            form, numbers = "", []
            for column, cell in zip(table, row, strict=True):
                code = codes[column.split()[-2]]
                is_list = column.startswith("list")
                form += "B" + code * len(cell) if is_list else code
                numbers += [len(cell), *cell] if is_list else [cell]
            if layout == "ascii":
                body.append(" ".join(map(str, numbers)).encode() + b"\n")
            else:
                body.append(struct.pack((">" if "big" in layout else "<") + form, *numbers))
    return "\n".join([*header, "end_header\n"]).encode() + b"".join(body)


def rgb_columns(colours, kind="uchar"):
    channels = zip(("red", "green", "blue"), np.array(colours).T, strict=True)
    return {f"{kind} {channel}": values for channel, values in channels}


def two_texture_obj():
    """Two walls side by side: red over green, then blue over red."""
    return {
        "walls.obj": (
            "mtllib walls.mtl\n"
            "v 0 0 0\nv 2 0 0\nv 2 0 2\nv 0 0 2\nv 4 0 0\nv 4 0 2\n"
            "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nvn 0 -1 0\n"
            "o left\nusemtl first\nf 1/1/1 2/2/1 3/3/1 4/4/1\n"
            "o right\nusemtl second\nf 2/1 5/2 6/3 3/4\n"
        ),
        "walls.mtl": "newmtl first\nKd 0 0 0\nmap_Kd a.png\nnewmtl second\nmap_Kd b.png\n",
        "a.png": halves(RED, GREEN),
        "b.png": halves(BLUE, RED),
    }


class Gltf:
    """A glTF document under construction, with one node that shows one triangle list."""

    def __init__(self, vertices=WALL, triangles=WALL_TRIANGLES):
        self.binary = b""
        self.json = {"asset": {"version": "2.0"}, "bufferViews": [], "accessors": []}
        self.primitive = {
            "attributes": {"POSITION": self.accessor(vertices, "f4")},
            "indices": self.accessor(np.reshape(triangles, (-1, 1)), "u2"),
        }
        self.json |= {
            "meshes": [{"primitives": [self.primitive]}],
            "nodes": [{"mesh": 0}],
            "scenes": [{"nodes": [0]}],
        }

    def add(self, key, entry):
        self.json.setdefault(key, []).append(entry)
        return len(self.json[key]) - 1

    def view(self, data, **more):
        entry = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data)}
        self.binary += data + bytes(-len(data) % 4)
        return self.add("bufferViews", entry | more)

    def accessor(self, rows, dtype, padding=0, **more):
        rows = np.array(rows, dtype)
        padded = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
        stride = {"byteStride": padded[0].nbytes} if padding else {}
        entry = {
            "bufferView": self.view(padded.tobytes(), **stride),
            "componentType": {"u1": 5121, "i2": 5122, "u2": 5123, "f4": 5126}[dtype],
            "count": len(rows),
            "type": ["SCALAR", "VEC2", "VEC3", "VEC4"][rows.shape[1] - 1],
        }
        return self.add("accessors", entry | more)

    def textured(self, image, **use):
        source = {"uri": image} if isinstance(image, str) else {"bufferView": self.view(image)}
        use["index"] = self.add("textures", {"source": self.add("images", source)})
        return self.add("materials", {"pbrMetallicRoughness": {"baseColorTexture": use}})

    def text(self, uri=None):
        uri = (
            uri or "data:application/octet-stream;base64," + base64.b64encode(self.binary).decode()
        )
        return json.dumps(self.json | {"buffers": [{"uri": uri, "byteLength": len(self.binary)}]})

    def glb(self):
        text = json.dumps(self.json | {"buffers": [{"byteLength": len(self.binary)}]}).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.binary), b"BIN") + self.binary
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def two_texture_gltf():
    """The scene of `two_texture_obj`, with Y up."""
    gltf = Gltf(WALL[:, [0, 2, 1]])
    uvs = gltf.accessor([[0, 1], [1, 1], [1, 0], [0, 0]], "f4")
    gltf.primitive["attributes"]["TEXCOORD_0"] = uvs
    gltf.primitive["material"] = gltf.textured(halves(RED, GREEN))
    second = gltf.primitive | {"material": gltf.textured(halves(BLUE, RED))}
    node = {"mesh": gltf.add("meshes", {"primitives": [second]}), "translation": [2, 0, 0]}
    gltf.json["scenes"][0]["nodes"].append(gltf.add("nodes", node))
    return gltf


def pcd(points, colours=None, layout="binary"):
    fields = ["x", "y", "z"] + ([] if colours is None else ["rgb"])
    rows = np.array(points, dtype="<f4")
    if colours is not None:
        packed = (np.array(colours) @ [1 << 16, 1 << 8, 1]).astype("<u4")
        rows = np.column_stack([rows, packed.view("<f4")])
    header = (
        f"VERSION 0.7\nFIELDS {' '.join(fields)}\nSIZE{' 4' * len(fields)}\n"
        f"TYPE{' F' * len(fields)}\nCOUNT{' 1' * len(fields)}\n"
        f"WIDTH {len(rows)}\nHEIGHT 1\nPOINTS {len(rows)}\nDATA {layout}\n"
    )
    if layout == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()
    if layout == "binary":
        return header.encode() + rows.tobytes()
    literals = b"".join(b"\3" + number.tobytes() for number in rows.T.ravel())
    return header.encode() + struct.pack("<II", len(literals), rows.nbytes) + literals
