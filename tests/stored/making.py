"""Makes the run in format-1/, with `python -m tests.stored.making FOLDER`.

That run stands for those which users hold, so it is never made again. A new format version gets a
folder of its own beside it.
"""

import os
import shutil
import sys
from pathlib import Path

from worldloom import pipeline
from worldloom.agents import Agent
from worldloom.models import Completion
from worldloom.pipeline.commands.clean import clean
from worldloom.pipeline.stored.contact_sheet import CONTACT_SHEET

RECIPE = Path(__file__).with_name("recipe.yaml")
# Readers need none of these, which name the machine or only repeat the tables.
_LEFT_OUT = ("logs", "present", "tasks", "tensorboard")


class Sampler(Agent):
    """Acts by chance and tells of tokens, as a model would. Now and then it fails."""

    def policy(self, explored):
        sys.tracebacklimit = 0  # a fault's traceback would name this machine's folders

        def reply(episode, rng):
            if len(episode.turns) == 2 and rng.random() < 0.15:
                raise RuntimeError("a fault, for the table of that name")
            [action] = episode.environment.random_actions(rng, 1)
            text, prompt = f"<action>{action}</action>", [len(episode.turns), 7]
            return Completion(text, [len(action)], [-1.5], prompt, 2, 1, "stop")

        return reply


def make(folder: Path) -> None:
    if folder.exists():
        sys.exit(f"{folder} exists, and a stored run is never made again")
    os.environ["STORED_RUN"] = str(folder)  # the run keeps the reference, and not the path
    run = pipeline.run(pipeline.load_recipe(RECIPE))
    clean(run.url, old_indexes=True)
    (folder / CONTACT_SHEET).unlink()
    for name in _LEFT_OUT:
        shutil.rmtree(folder / name, ignore_errors=True)
    print("Its digest is", run.digest)


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
