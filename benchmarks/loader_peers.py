"""The Loader benchmark's samples, stored in each reader's own format, and how each reads them."""

import functools
import io
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from worldloom.core.errors import import_extra
from worldloom.core.seeds import content_hash, seeded, stable_id
from worldloom.storage.files import Store
from worldloom.storage.loader import Loader
from worldloom.storage.loader.rows import Row, decode_to_array
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Manifest
from worldloom.storage.shards import ShardWriter, read_shard
from worldloom.storage.tables import TABLES

BATCH = 64
WINDOW_GROUPS = 64  # the Loader's default
SHARD_ROWS = 1600
IMAGES, IMAGE_SIZE, HOUSES = 2, 256, 6
PROMPT = (
    "You are a camera in a house. This is what you see now: <image> You then take the actions "
    "{actions}. Is this what you see afterwards? <image> Reply with A for yes or B for no."
)
ACTIONS = ["move_forward", "move_backward", "turn_left", "turn_right", "look_up", "look_down"]

PARTS = ["json", *(f"{number}.jpg" for number in range(IMAGES))]


class Copies(NamedTuple):
    run: str
    tars: list[str]  # signed URLs, since WebDataset reads those with less work than through a pipe
    chunks: dict[int, str]  # by the samples in each
    parquets: list[str]
    local_parquets: list[str]
    window: int  # in samples, over all processes


class Trial(NamedTuple):
    copies: Copies
    workers: int
    cache: Path
    source: str  # disk, cold or warm
    has_our_decoder: bool

    @property
    def decode(self) -> Callable[[bytes], np.ndarray]:
        return decode_to_array if self.has_our_decoder else decode_with_pillow

    @property
    def cache_folder(self) -> str | None:
        return None if self.source == "disk" else str(self.cache)

    @property
    def window(self) -> int:
        """Of one process."""
        return self.copies.window // max(self.workers, 1)


@functools.cache
def views() -> list[bytes]:
    """Pictures of procedural houses, as a run would store them."""
    from benchmarks.render import usable_poses
    from worldloom.generators.houses import build_mesh, draw_house
    from worldloom.render.camera import VIEWSUITE_INTRINSICS
    from worldloom.render.images import encode_image
    from worldloom.render.rasteriser import Rasteriser

    intrinsics, found = VIEWSUITE_INTRINSICS.resized(IMAGE_SIZE, IMAGE_SIZE), []
    for house in range(HOUSES):
        mesh = build_mesh(draw_house(seeded("loader benchmark", house)))
        rasteriser = Rasteriser(mesh)
        for pose in usable_poses(mesh, rasteriser):
            found.append(encode_image(rasteriser.render(pose, intrinsics)[0], "jpeg"))
    return found


def sample(number: int, scene: str) -> Row:
    random = seeded("sample", number)
    actions, answer = random.choices(ACTIONS, k=4), random.choice("AB")
    return {
        "id": stable_id(number),
        "dataset": "pairs",
        "kind": "pairs",
        "environment": "rooms",
        "scene": scene,
        "split": "train",
        "round": 1,
        "messages": [
            {"role": "user", "content": PROMPT.format(actions=", ".join(actions))},
            {"role": "assistant", "content": answer},
        ],
        "images": [{"bytes": v, "path": content_hash(v)} for v in random.sample(views(), IMAGES)],
        "answer": answer,
        "labelled_by": "environment",
        "source": stable_id(number, "source"),
        "target": stable_id(number, "target"),
        "actions": actions,
    }


def write_run(url: str, samples: int) -> Log:
    shards = []
    for first in range(0, samples, SHARD_ROWS):
        block = Block(id=str(first), environment="rooms", split="train", scenes=1, instances=0)
        writer = ShardWriter(url, block, round=1, dataset="pairs")
        for number in range(first, min(first + SHARD_ROWS, samples)):
            writer.add("samples", sample(number, block.id))
        shards += writer.close()
    log = Log(url)
    log.commit(Manifest(stage="distill", round=1, shards=shards))
    return log


def make_copies(bucket: str, folder: Path, samples: int) -> tuple[Copies, Copies]:
    """In the folder, and in the bucket."""
    webdataset, litdata = (import_extra(name, "bench") for name in ("webdataset", "litdata"))
    store, shards = Store(bucket), write_run(f"{bucket}/run", samples).shards("samples")
    on_disk = write_run(str(folder / "run"), samples)
    window = WINDOW_GROUPS * (shards[0].group_rows or shards[0].rows)

    tars, local_tars = [], [str(folder / f"{number}.tar") for number in range(len(shards))]
    for number, shard in enumerate(shards):
        with webdataset.TarWriter(local_tars[number]) as tar:
            for row in read_shard(shard).to_pylist():
                tar.write({"__key__": row["id"], **dict(zip(PARTS, pack(row), strict=True))})
        store.put(f"tars/{number}.tar", Path(local_tars[number]).read_bytes())
        tars.append(store.filesystem.url(store.locate(f"tars/{number}.tar"), expires=86_400))

    chunks, local_chunks = {}, {}
    for size in (
        window,
        window // 2,
    ):  # LitData shuffles within a chunk, so the chunk is its window
        (local := folder / f"chunks{size}").mkdir()
        writer = litdata.streaming.Cache(str(local), chunk_size=size)
        rows = (row for shard in shards for row in read_shard(shard).to_pylist())
        for number, row in enumerate(rows):
            writer[number] = pack(row)
        writer.done()
        writer.merge()
        for file in local.iterdir():
            store.put(f"{local.name}/{file.name}", file.read_bytes())
        chunks[size], local_chunks[size] = store.locate(local.name), str(local)
    parquets, local_parquets = ([s.url for s in of] for of in (shards, on_disk.shards("samples")))
    return (
        Copies(on_disk.url, local_tars, local_chunks, local_parquets, local_parquets, window),
        Copies(f"{bucket}/run", tars, chunks, parquets, local_parquets, window),
    )


def pack(row: Row) -> tuple[bytes, ...]:
    """A tuple, since LitData shuffles a chunk of dicts a hundred times more slowly."""
    images = [image["bytes"] for image in row.pop("images")]
    return json.dumps(row).encode(), *images


def decode_with_pillow(data: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(data)))


def unpack(decode: Callable[[bytes], np.ndarray], parts: Sequence[bytes]) -> Row:
    return json.loads(bytes(parts[0])) | {"images": [decode(bytes(part)) for part in parts[1:]]}


def summarise(batch: list[Row]) -> list[tuple[str, int]]:
    """Stands in for collation, which would add the same cost to every reader."""
    return [(row["id"], sum(int(image[99, 99, 0]) for image in row["images"])) for row in batch]


def data_loader(dataset: Any, batch_size: int | None, workers: int, collate: Callable) -> Iterable:
    from torch.utils.data import DataLoader

    return DataLoader(dataset, batch_size, num_workers=workers, collate_fn=collate)


def open_worldloom(trial: Trial) -> Iterable:
    loader = Loader(trial.copies.run, BATCH, decode=True, cache=trial.cache_folder)
    return loader.track(data_loader(loader, None, trial.workers, summarise))


def open_webdataset(trial: Trial) -> Iterable:
    import webdataset

    shards = webdataset.WebDataset(
        trial.copies.tars, shardshuffle=100, cache_dir=trial.cache_folder
    )
    dataset = (
        shards.shuffle(trial.window, initial=trial.window)
        .to_tuple(*PARTS)
        .map(functools.partial(unpack, trial.decode))
    )
    return data_loader(dataset, BATCH, trial.workers, summarise)


def open_litdata(trial: Trial) -> Iterable:
    import litdata

    # Its fast downloader has no public setting for a server without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    dataset = litdata.StreamingDataset(
        trial.copies.chunks[trial.window],
        trial.cache_folder,
        shuffle=True,
        item_shuffle_window="full",
        batch_decode="all",
        transform=functools.partial(unpack, trial.decode),
    )
    return litdata.StreamingDataLoader(
        dataset, batch_size=BATCH, num_workers=trial.workers, collate_fn=summarise
    )


def open_hugging_face(trial: Trial) -> Iterable:
    """It streams the run's own Parquet files. It keeps no cache, so warm is from a local copy."""
    import datasets

    def decode_and_summarise(batch: list[Row]) -> Any:
        for row in batch:
            row["images"] = [trial.decode(image["bytes"]) for image in row["images"]]
        return summarise(batch)

    files = trial.copies.local_parquets if trial.source == "warm" else trial.copies.parquets
    # By default it interleaves ten files, and so would leave a second worker with none.
    schema = TABLES["samples"].remove(
        TABLES["samples"].get_field_index("measures")
    )  # it has no maps
    typed = {"columns": schema.names, "features": datasets.Features.from_arrow_schema(schema)}
    dataset = datasets.IterableDataset.from_parquet(files, **typed).shuffle(
        seed=0, buffer_size=trial.window, max_buffer_input_shards=1
    )
    return data_loader(dataset, BATCH, trial.workers, decode_and_summarise)


class Reader(NamedTuple):
    libraries: tuple[str, ...]  # imported before the clock starts
    open: Callable[[Trial], Iterable]


READERS = {
    "Worldloom": Reader(("simplejpeg", "pyarrow.compute"), open_worldloom),
    "WebDataset": Reader(("webdataset",), open_webdataset),
    "LitData": Reader(("litdata", "boto3", "obstore"), open_litdata),
    "Hugging Face": Reader(("datasets",), open_hugging_face),
}
