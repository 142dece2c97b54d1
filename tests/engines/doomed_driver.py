"""A driver that gets kill -9 once its run holds some number of files.

python -m tests.engines.doomed_driver RECIPE FILES
"""

import sys
import threading
import time

from tests.engines.job import die, files_in
from worldloom import pipeline
from worldloom.pipeline.work.runner import Progress


class Doom(Progress):
    def __init__(self, run, files):
        self._run, self._files = run, files

    def watch(self):
        while True:
            self.advance(0)
            time.sleep(0.01)

    def advance(self, amount):
        """Also asked after each task, so that no machine is fast enough to outrun the watch."""
        if files_in(self._run) >= self._files:
            die()


if __name__ == "__main__":
    loaded = pipeline.load_recipe(sys.argv[1])
    doom = Doom(loaded.recipe.output, int(sys.argv[2]))
    threading.Thread(target=doom.watch, daemon=True).start()
    pipeline.run(loaded, progress=doom)
