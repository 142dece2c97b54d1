"""Runs a recipe, verifies its labels, and exports the clearest samples for TRL.

Arguments replace keys of the recipe, as in: python export_for_trl.py curriculum.episodes=20
"""

import sys

from datasets import load_dataset

from worldloom import pipeline

if __name__ == "__main__":
    run = pipeline.run(pipeline.load_recipe("view_questions.yaml", overrides=sys.argv[1:]))
    if not pipeline.verify(run).verified:
        sys.exit("some labels do not replay")
    pipeline.export(run, "trl", "sft", where="measures.overlap >= 0.3", overwrite=True)
    rows = load_dataset("sft", split="train")
    print(f"{len(rows)} rows for SFTTrainer, with the columns {', '.join(rows.column_names)}")
