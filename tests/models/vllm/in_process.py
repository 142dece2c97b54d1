"""Run by vLLM's own Python: asks an engine in this process, and writes down what it said."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from worldloom.core.observations import Message
from worldloom.models import MODELS
from worldloom.storage.records import Checkpoint


def answers(model, questions, texts):
    client, asked = model.client(), [[Message("user", question)] for question in questions]
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda messages: client.complete(messages, seed=1), asked))
    replies = [m._asdict() | {"prompt_tokens": list(m.prompt_tokens)} for m in made]
    return {"replies": replies, "scores": client.score(asked[0], "<think>", texts)}


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    base = MODELS.parse(job["model"])
    models = [base, *(base.trained(Checkpoint(**stored)) for stored in job["checkpoints"]), base]
    found = [answers(model, job["questions"], job["texts"]) for model in models]
    Path(job["output"]).write_text(json.dumps(found))
    os._exit(0)  # with no farewell to the engine, which is how a worker ends
