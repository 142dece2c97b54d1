"""A run's held-out samples as tasks of lmms-eval, and the functions that those tasks call.

Replies are graded by the run itself, so the scores are those of `worldloom evaluate`.
"""

import functools
import json
import statistics
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from worldloom.core.observations import IMAGE
from worldloom.core.settings import Json
from worldloom.models.chat import with_tools_as_text
from worldloom.pipeline.exports.export import Export, write_rows
from worldloom.pipeline.stored.adapters import with_image_features
from worldloom.pipeline.stored.run import open_run
from worldloom.storage.selection import Selection
from worldloom.storage.tables import TABLES
from worldloom.supervision.grading.questions import Question, questions_of
from worldloom.supervision.samples import message_rows

_SAMPLES = TABLES["samples"]
_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("turn", pa.int32()),
        ("prompt", _SAMPLES.field("messages").type),
        _SAMPLES.field("images"),
        ("label", pa.string()),
        ("sample", pa.string()),  # its row as JSON, without the images
    ]
)
_TASK_FILE = """\
task: {task}
tag: worldloom_{split}
dataset_path: parquet
dataset_kwargs:
  data_files: {files}
test_split: {split}
output_type: generate_until
doc_to_messages: !function utils.doc_to_messages
doc_to_visual: !function utils.doc_to_visual
doc_to_text: !function utils.doc_to_text
doc_to_target: label
process_results: !function utils.process_results
reasoning_tags: none  # Worldloom separates the reasoning itself
cluster_key: scene
generation_kwargs: {{max_new_tokens: 512, temperature: 0, do_sample: false, until: []}}
metric_list:
  - {{metric: accuracy, aggregation: !function utils.mean, higher_is_better: true}}
  - {{metric: unreadable, aggregation: !function utils.mean, higher_is_better: false}}
metadata: {{version: {digest}}}
"""
_UTILS_FILE = '''\
"""What the tasks call. Worldloom must be installed beside lmms-eval."""

from worldloom.pipeline.exports.lmms_eval import (
    doc_to_messages,
    doc_to_text,
    doc_to_visual,
    grade_doc,
    mean,
)

RUN = {run!r}  # grades the replies; change this if the run has moved
TRUST = False  # True allows importing the modules that the run names


def process_results(doc, results):
    return grade_doc(RUN, doc, results[0], trust=TRUST)
'''

_open_run = functools.cache(open_run)
_grading = threading.Lock()  # lmms-eval grades in several threads


def write_lmms_eval(export: Export) -> None:
    """A task for each dataset and split, with a document for each question."""
    schema, destination = with_image_features(_SCHEMA), export.destination
    destination.put("utils.py", _UTILS_FILE.format(run=export.run.url).encode())
    for dataset, split in sorted({(shard.dataset, shard.split) for shard in export.shards}):
        filters: Json = export.selection.filters | {"dataset": dataset, "split": split}
        part, folder = replace(export, selection=Selection(**filters)), f"data/{dataset}/{split}"
        docs = (_doc(question) for row in part.samples(split) for question in questions_of(row))
        write_rows(part, folder, schema, docs)
        files = [name for name in destination.names if name.startswith(f"{folder}/")]
        task = f"worldloom_{dataset}_{split}"
        text = _TASK_FILE.format(
            task=task,
            split=split,
            files=json.dumps({split: files}),
            digest=json.dumps(export.run.digest),
        )
        destination.put(f"{task}.yaml", text.encode())


def _doc(question: Question) -> Json:
    """lmms-eval offers a model no tools, so the prompt describes them."""
    return {
        "id": question.sample["id"],
        "turn": question.turn,
        "prompt": message_rows(with_tools_as_text(question.prompt, question.tools)),
        "images": question.images,
        "label": question.label,
        "sample": json.dumps({**question.sample, "images": None}),
    }


def doc_to_messages(doc: Json) -> list[Json]:
    """The prompt for chat models, with each image where its mark stands."""
    images, messages = iter(doc_to_visual(doc)), []
    for message in doc["prompt"]:
        parts: list[Json] = []
        for number, text in enumerate(message["content"].split(IMAGE)):
            parts += [{"type": "image", "url": next(images)}] if number else []
            parts += [{"type": "text", "text": text}] if text else []
        messages.append({"role": message["role"], "content": parts})
    return messages


def doc_to_text(doc: Json) -> str:
    """The prompt for models that take a single text, with a mark for each image."""
    return "\n\n".join(message["content"] for message in doc["prompt"])


def doc_to_visual(doc: Json) -> list[Any]:
    return [image.convert("RGB") for image in doc["images"]]


def grade_doc(run: str, doc: Json, reply: str, *, trust: bool) -> Json:
    """A reply's metrics, each with the scene by which lmms-eval clusters its standard error."""
    sample = json.loads(doc["sample"])
    with _grading:
        score = _open_run(run).grade(sample, reply, turn=doc["turn"], trust=trust)
    metrics = {"accuracy": score or 0.0, "unreadable": float(score is None)}
    return {name: {"score": value, "scene": sample["scene"]} for name, value in metrics.items()}


def mean(results: Sequence[Json]) -> float:
    return statistics.fmean(result["score"] for result in results)
