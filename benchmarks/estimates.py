"""How near `plan` comes: each estimate over what the run then takes.

python -m benchmarks.estimates [RECIPE ...] [--set KEY=VALUE ...] [--tokenizer FOLDER]

"trial" is estimated before the run, for all of it; "run" after its first round, for the rest.
Tokens in samples are counted with the tokenizer, if one is given and the samples have no images.
"""

import argparse
import tempfile
from collections import Counter

from worldloom import pipeline
from worldloom.pipeline.commands.estimates.rounds import estimate
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.storage.shards import read_table

ROWS = {"episodes": "episodes", "steps": "turns", "frames": "frames"}


def taken(log, first_round, tokenizer):
    found = Counter()
    for manifest in (m for m in log.manifests if m.round >= first_round):
        for name in ("prompt", "reply"):
            found[f"{name}_tokens"] += manifest.counts.get(f"tokens/{name}", 0)
        for shard in manifest.shards:
            found["bytes"] += shard.bytes
            found[ROWS.get(shard.table)] += shard.rows
        rows = read_table("samples", manifest.shards, ["messages"])["messages"].to_pylist()
        if tokenizer and not found["frames"]:
            texts = (tokenizer.apply_chat_template(row, tokenize=False) for row in rows)
            found["sample_tokens"] += sum(len(tokenizer.encode(text)) for text in texts)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["quickstart", "frozenlake", "world-model"])
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--tokenizer")
    options, tokenizer = parser.parse_args(), None
    if options.tokenizer:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    for recipe in options.recipes:
        with tempfile.TemporaryDirectory() as folder:
            loaded = pipeline.load_recipe(recipe, output=folder, overrides=options.set)
            before = estimate(checked_plan(loaded))
            pipeline.run(loaded, until="distill")
            after = estimate(checked_plan(loaded))
            log = pipeline.run(loaded).log
            for basis, estimated, first in (("trial", before, 1), ("run", after, 2)):
                real = taken(log, first, tokenizer)
                ratios = [
                    f"{k} {n / real[k]:.2f}" for k, n in estimated["total"].items() if real[k]
                ]
                if ratios:
                    print(f"{recipe}, {basis}: {', '.join(ratios)}", *estimated["unknown"].values())


if __name__ == "__main__":
    main()
