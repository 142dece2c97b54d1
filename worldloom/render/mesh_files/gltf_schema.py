"""The parts of glTF 2.0's JSON that decide what an unlit, still scene looks like."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

Index = Annotated[int, Field(ge=0, lt=2**48)]
Vector2 = tuple[float, float]
Vector3 = tuple[float, float, float]
Vector4 = tuple[float, float, float, float]
ComponentType = Literal[5120, 5121, 5122, 5123, 5125, 5126]


class _Entry(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_placeholders(cls, given: Any) -> Any:
        """Some exporters write null, [] or an index of −1 for what they should leave out."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if not _is_placeholder(key, value)}


def _is_placeholder(key: str, value: Any) -> bool:
    if key.endswith("Texture") and isinstance(value, dict):
        return value.get("index") == -1
    return value in (None, []) or (value == -1 and key != "rotation")


class Buffer(_Entry):
    uri: str | None = None


class ByteRange(_Entry):
    buffer: Index
    byte_length: Index
    byte_offset: Index = 0
    byte_stride: Index = 0


class Meshopt(ByteRange):
    count: Index
    mode: Literal["ATTRIBUTES", "TRIANGLES", "INDICES"]
    filter: Literal["NONE", "OCTAHEDRAL", "QUATERNION", "EXPONENTIAL", "COLOR"] = "NONE"


class BufferViewExtensions(_Entry):
    meshopt: Meshopt | None = Field(
        default=None,
        validation_alias=AliasChoices("EXT_meshopt_compression", "KHR_meshopt_compression"),
    )


class BufferView(ByteRange):
    extensions: BufferViewExtensions = Field(default_factory=BufferViewExtensions)


class SparseValues(_Entry):
    buffer_view: Index
    byte_offset: Index = 0


class SparseIndices(SparseValues):
    component_type: Literal[5121, 5123, 5125]


class Sparse(_Entry):
    count: Index
    indices: SparseIndices
    values: SparseValues


class Accessor(_Entry):
    component_type: ComponentType
    count: Index
    type: str
    buffer_view: Index | None = None
    byte_offset: Index = 0
    normalized: bool = False
    sparse: Sparse | None = None


class Image(_Entry):
    uri: str | None = None
    buffer_view: Index | None = None


class ImageSource(_Entry):
    source: Index | None = None


class TextureExtensions(_Entry):
    webp: ImageSource = Field(default_factory=ImageSource, alias="EXT_texture_webp")


class Texture(ImageSource):
    extensions: TextureExtensions = Field(default_factory=TextureExtensions)


class TextureTransform(_Entry):
    offset: Vector2 = (0, 0)
    rotation: float = 0
    scale: Vector2 = (1, 1)
    tex_coord: Index | None = None


class TextureUseExtensions(_Entry):
    transform: TextureTransform = Field(
        default_factory=TextureTransform, alias="KHR_texture_transform"
    )


class TextureUse(_Entry):
    index: Index
    tex_coord: Index = 0
    extensions: TextureUseExtensions = Field(default_factory=TextureUseExtensions)


class BaseColour(_Entry):
    factor: Vector4 | Vector3 = Field(default=(1, 1, 1, 1), alias="baseColorFactor")
    texture: TextureUse | None = Field(default=None, alias="baseColorTexture")


class Diffuse(_Entry):
    factor: Vector4 | Vector3 = Field(default=(1, 1, 1, 1), alias="diffuseFactor")
    texture: TextureUse | None = Field(default=None, alias="diffuseTexture")


class Technique(_Entry):
    """The inputs of a material's own shader, in files that were converted from glTF 1.0."""

    values: dict[str, Any] = {}


class MaterialExtensions(_Entry):
    technique: Technique | None = Field(default=None, alias="KHR_techniques_webgl")
    diffuse: Diffuse | None = Field(default=None, alias="KHR_materials_pbrSpecularGlossiness")
    unlit: dict[str, object] | None = Field(default=None, alias="KHR_materials_unlit")


class Material(Technique):  # the draft of the extension puts `values` on the material
    pbr_metallic_roughness: BaseColour = Field(default_factory=BaseColour)
    emissive_texture: TextureUse | None = None
    extensions: MaterialExtensions = Field(default_factory=MaterialExtensions)


class Draco(_Entry):
    buffer_view: Index
    attributes: dict[str, Index]


class PrimitiveExtensions(_Entry):
    draco: Draco | None = Field(default=None, alias="KHR_draco_mesh_compression")


class Primitive(_Entry):
    attributes: dict[str, Index]
    indices: Index | None = None
    material: Index | None = None
    mode: int = 4
    extensions: PrimitiveExtensions = Field(default_factory=PrimitiveExtensions)


class Shape(_Entry):
    primitives: list[Primitive] = []


class Instances(_Entry):
    attributes: dict[str, Index]


class NodeExtensions(_Entry):
    instances: Instances | None = Field(default=None, alias="EXT_mesh_gpu_instancing")


class Node(_Entry):
    name: object = None  # of any type, since only labels read it
    mesh: Index | None = None
    children: list[Index] = []
    matrix: Annotated[list[float], Field(min_length=16, max_length=16)] | None = None
    translation: Vector3 = (0, 0, 0)
    rotation: Vector4 = (0, 0, 0, 1)
    scale: Vector3 = (1, 1, 1)
    extensions: NodeExtensions = Field(default_factory=NodeExtensions)


class GltfScene(_Entry):
    nodes: list[Index] = []


class Requirements(_Entry):
    """Read on their own first, since an extension may change what the rest has to hold."""

    extensions_required: list[str] = []
    meshes: Any = None  # glTF 1.0 has a mapping where 2.0 has a list


class Document(_Entry):
    extensions_required: list[str] = []
    scene: Index = 0
    scenes: list[GltfScene] = []
    nodes: list[Node] = []
    meshes: list[Shape] = []
    materials: list[Material] = []
    textures: list[Texture] = []
    images: list[Image] = []
    accessors: list[Accessor] = []
    buffer_views: list[BufferView] = []
    buffers: list[Buffer] = []
