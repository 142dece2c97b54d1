"""Formats that keep every column of a sample: JSON Lines and WebDataset."""

import base64
import io
import json
import tarfile
from collections.abc import Iterator
from typing import IO

from worldloom.pipeline.exports.export import Export, write_parts
from worldloom.storage.loader.rows import Row


def write_jsonl(export: Export) -> None:
    for split in export.rows:
        write_parts(export, split, "jsonl", export.samples(split), _encode_lines)


def write_webdataset(export: Export) -> None:
    for split in export.rows:
        write_parts(export, split, "tar", export.samples(split), _encode_tar)


def _encode_lines(samples: Iterator[Row], file: IO[bytes]) -> None:
    for sample in samples:
        urls = [_data_url(image["bytes"]) for image in sample["images"]]
        file.write(json.dumps({**sample, "images": urls}).encode() + b"\n")


def _encode_tar(samples: Iterator[Row], file: IO[bytes]) -> None:
    """A sample is `ID.json`, whose `images` are the keys of the others: `ID.0.jpg` and so on."""
    with tarfile.open(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for sample in samples:
            images = {
                f"{number}.{'png' if _is_png(image['bytes']) else 'jpg'}": image["bytes"]
                for number, image in enumerate(sample["images"])
            }
            described = json.dumps({**sample, "images": list(images)}).encode()
            for key, data in {"json": described, **images}.items():
                member = tarfile.TarInfo(f"{sample['id']}.{key}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def _data_url(data: bytes) -> str:
    kind = "png" if _is_png(data) else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _is_png(data: bytes) -> bool:
    return data.startswith(b"\x89PNG")
