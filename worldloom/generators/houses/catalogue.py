"""The kinds of furniture: their sizes, their colours and what may stand on them."""

from typing import NamedTuple

from worldloom.generators.houses.boxes import Span
from worldloom.generators.houses.palette import NAMED_COLOURS

ANY = tuple(NAMED_COLOURS)
BRIGHT = ("red", "orange", "yellow", "green", "teal", "blue", "purple", "pink")
WOOD = ("brown", "brown", "brown", "beige", "beige", "white", "black")
PAINTED = (*WOOD, "white", "grey", "blue", "green", "teal", "red", "yellow")
METAL = ("white", "grey", "black")
APPLIANCE = (*METAL, "white", "grey", "red", "teal")
CERAMIC = ("white", "white", "white", "white", "beige", "pink")

ORNAMENTS = ("vase", "books", "bowl", "table lamp", "pot plant")

# Free-standing pieces are scaled, so that their category does not tell their size.
SCALES = (0.7, 1.35)
LONGEST, TALLEST = 2.8, 1.92  # metres; no piece is scaled beyond these
SCALED = frozenset(
    (
        *("sofa", "armchair", "ottoman", "bench", "office chair", "coffee table", "side table"),
        *("desk", "nightstand", "dresser", "sideboard", "filing cabinet", "wardrobe", "bookshelf"),
        *("shelf", "piano", "fireplace", "plant", "floor lamp", "bin", "chest", "table lamp"),
        *("vase", "pot plant", "bowl"),
    )
)
# Within each group, an image may not tell one category from another.
LOOK_ALIKES = (
    ("side table", "nightstand"),
    ("dresser", "sideboard", "filing cabinet"),
    ("sideboard", "tv stand"),
    ("counter", "kitchen island"),
    ("sink", "washbasin"),
    ("television", "monitor"),
    ("plant", "pot plant"),
    ("ottoman", "stool"),
)


class Kind(NamedTuple):
    width: Span
    depth: Span
    height: Span
    colours: tuple[str, ...]
    carries: tuple[str, ...] = ()  # small things for its flat top
    lift: float = 0.0  # the height at which it is fixed to a wall

    @property
    def usual_size(self) -> tuple[float, float]:
        """The longer side of its floor rectangle, and its height."""
        return max(sum(self.width), sum(self.depth)) / 2, sum(self.height) / 2


CATALOGUE: dict[str, Kind] = {
    "sofa": Kind((1.7, 2.4), (0.85, 1.0), (0.78, 0.9), ANY),
    "armchair": Kind((0.8, 0.95), (0.8, 0.9), (0.8, 0.98), ANY),
    "ottoman": Kind((0.45, 0.6), (0.45, 0.55), (0.38, 0.45), ANY),
    "bench": Kind((1.0, 1.4), (0.36, 0.42), (0.44, 0.48), ANY),
    "chair": Kind((0.42, 0.46), (0.44, 0.48), (0.86, 0.98), PAINTED),
    "office chair": Kind((0.52, 0.58), (0.52, 0.58), (0.95, 1.1), ANY),
    "stool": Kind((0.34, 0.38), (0.34, 0.38), (0.6, 0.68), ANY),
    "bed": Kind((1.1, 1.8), (2.0, 2.15), (0.95, 1.15), ANY),
    "coffee table": Kind((0.9, 1.2), (0.5, 0.65), (0.38, 0.46), WOOD, ("books", "bowl", "vase")),
    "side table": Kind((0.44, 0.52), (0.44, 0.52), (0.5, 0.6), PAINTED, ORNAMENTS),
    "dining table": Kind((1.2, 2.0), (0.8, 1.0), (0.73, 0.77), WOOD, ("bowl", "vase")),
    "desk": Kind((1.2, 1.7), (0.6, 0.75), (0.73, 0.77), WOOD, ("monitor", "laptop", "table lamp")),
    "nightstand": Kind((0.42, 0.5), (0.38, 0.44), (0.48, 0.58), PAINTED, ("table lamp",)),
    "dresser": Kind((0.8, 1.3), (0.42, 0.5), (0.8, 1.1), PAINTED, ORNAMENTS),
    "sideboard": Kind((1.2, 1.8), (0.4, 0.48), (0.72, 0.88), PAINTED, ORNAMENTS),
    "tv stand": Kind((1.4, 1.8), (0.38, 0.45), (0.42, 0.55), WOOD),
    "filing cabinet": Kind((0.42, 0.5), (0.5, 0.6), (0.9, 1.3), APPLIANCE, ("pot plant", "books")),
    "wardrobe": Kind((1.0, 1.7), (0.55, 0.62), (1.8, 1.92), PAINTED),
    "bookshelf": Kind((0.75, 1.4), (0.3, 0.36), (1.4, 1.92), PAINTED),
    "shelf": Kind((0.7, 1.2), (0.2, 0.24), (0.3, 0.38), PAINTED, lift=1.4),
    "piano": Kind((1.4, 1.5), (0.58, 0.64), (1.15, 1.3), ("black", "brown", "white")),
    "fireplace": Kind((1.2, 1.6), (0.34, 0.42), (1.05, 1.25), ("white", "grey", "red"), ORNAMENTS),
    "counter": Kind((0.6, 1.1), (0.6, 0.6), (0.9, 0.9), PAINTED, ("kettle", "microwave", "bowl")),
    "kitchen island": Kind(
        (1.2, 1.8), (0.7, 0.85), (0.9, 0.9), PAINTED, ("bowl", "kettle", "vase")
    ),
    "wall cabinet": Kind((0.6, 1.1), (0.33, 0.33), (0.65, 0.65), PAINTED, lift=1.45),
    "sink": Kind((0.7, 0.9), (0.6, 0.6), (1.125, 1.125), PAINTED),
    "stove": Kind((0.6, 0.7), (0.6, 0.6), (1.0, 1.0), APPLIANCE),
    "fridge": Kind((0.62, 0.85), (0.64, 0.7), (1.6, 1.9), APPLIANCE),
    "washing machine": Kind((0.6, 0.6), (0.58, 0.6), (0.85, 0.85), ("white", "grey"), ("bowl",)),
    "bathtub": Kind((1.5, 1.8), (0.72, 0.8), (0.68, 0.74), CERAMIC),
    "toilet": Kind((0.38, 0.42), (0.64, 0.7), (0.76, 0.82), CERAMIC),
    "washbasin": Kind((0.55, 0.8), (0.44, 0.5), (1.0, 1.05), PAINTED),
    "towel rail": Kind((0.5, 0.75), (0.08, 0.1), (0.55, 0.7), BRIGHT, lift=0.85),
    "plant": Kind((0.5, 0.7), (0.5, 0.7), (0.95, 1.75), ("green",)),
    "floor lamp": Kind((0.38, 0.46), (0.38, 0.46), (1.45, 1.8), ("white", "beige", *BRIGHT[:3])),
    "pendant lamp": Kind((0.35, 0.5), (0.35, 0.5), (0.3, 0.3), ANY, lift=1.85),
    "bin": Kind((0.28, 0.34), (0.28, 0.34), (0.35, 0.55), ANY),
    "chest": Kind((0.6, 0.95), (0.4, 0.5), (0.4, 0.52), PAINTED, ("books", "pot plant")),
    "television": Kind((1.0, 1.35), (0.18, 0.22), (0.68, 0.82), ("black",)),
    "monitor": Kind((0.5, 0.62), (0.15, 0.18), (0.4, 0.46), METAL),
    "laptop": Kind((0.32, 0.36), (0.24, 0.26), (0.22, 0.24), METAL),
    "table lamp": Kind((0.24, 0.3), (0.24, 0.3), (0.38, 0.5), ("white", "beige", *BRIGHT[:3])),
    "vase": Kind((0.18, 0.24), (0.18, 0.24), (0.32, 0.46), ANY),
    "pot plant": Kind((0.22, 0.3), (0.22, 0.3), (0.3, 0.45), ("green",)),
    "books": Kind((0.22, 0.28), (0.17, 0.21), (0.08, 0.15), BRIGHT),
    "bowl": Kind((0.24, 0.3), (0.24, 0.3), (0.13, 0.16), ANY),
    "kettle": Kind((0.22, 0.24), (0.16, 0.18), (0.2, 0.25), APPLIANCE),
    "microwave": Kind((0.45, 0.5), (0.32, 0.36), (0.26, 0.3), APPLIANCE),
}
