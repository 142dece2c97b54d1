"""Writes docs/gallery.md from small runs. Run it with `make gallery`; it needs Chromium."""

import io
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from manual import DOCS
from worldloom import pipeline
from worldloom.core.settings import Json
from worldloom.supervision import DATASETS

RECIPE = Path(__file__).with_name("gallery.yaml")
_OPENING = """\
# Gallery

<!-- Written by `make gallery` from `manual/gallery.yaml`. Edit those, not this. -->

One generated sample of each dataset kind. Each `<image>` stands for the next image of the row
above it. System messages are left out, and long texts are cut short."""
_HEIGHT, _GAP, _MOST_IMAGES = 160, 4, 6
_MOST_MESSAGES, _MOST_LINES = 4, 16


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = pipeline.run(pipeline.load_recipe(RECIPE, output=folder))
        tables = (run.table(name).to_table() for name in ("samples", "trajectories"))
        rows = sorted((row for table in tables for row in table.to_pylist()), key=_place)
    kinds = {row["kind"]: row for row in reversed(rows)}
    order = [dataset["kind"] for dataset in run.recipe["datasets"]]
    parts = [part for kind in order for part in _section(kinds[kind])]
    (DOCS / "gallery.md").write_text("\n\n".join([_OPENING, *parts]) + "\n", "utf-8")


def _place(row: Json) -> tuple[bool, str]:
    """Samples that can be shown whole come first."""
    return len(row["images"] or ()) > _MOST_IMAGES, row["id"]


def _section(row: Json) -> Iterator[str]:
    kind = row["kind"]
    messages = [message for message in row["messages"] if message["role"] != "system"]
    shown = messages[:_MOST_MESSAGES]
    yield f"## `{kind}`"
    summary = DATASETS.find(kind).__doc__.partition("\n")[0]
    yield f"{summary} See [its keys](reference/recipe.md#{kind}-dataset)."
    if count := sum(message["content"].count("<image>") for message in shown):
        _strip(row["images"][:count]).save(DOCS / f"images/gallery/{kind}.jpg", quality=80)
        yield f"![The images of the {kind} sample](images/gallery/{kind}.jpg)"
    texts = [f"{m['role'].upper()}\n{_shortened(m['content'])}" for m in shown]
    texts += [f"[{len(messages) - len(shown)} more messages]"] * (len(messages) > len(shown))
    yield "\n".join(["```", "\n\n".join(texts), "```"])


def _shortened(text: str) -> str:
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 96)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 4 : -3] = ["[…]"]
    return "\n".join(lines)


def _strip(images: list[Json]) -> Image.Image:
    parts = [Image.open(io.BytesIO(image["bytes"])) for image in images]
    parts = [part.resize((part.width * _HEIGHT // part.height, _HEIGHT)) for part in parts]
    strip = Image.new("RGB", (sum(part.width + _GAP for part in parts) - _GAP, _HEIGHT), "white")
    left = 0
    for part in parts:
        strip.paste(part, (left, 0))
        left += part.width + _GAP
    return strip


if __name__ == "__main__":
    main()
