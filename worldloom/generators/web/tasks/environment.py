"""One episode on a task file's site, and its grading."""

from collections import deque

from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation, Picture
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.generators.web.browsing import BrowserEnvironment, graded
from worldloom.generators.web.tasks.checks import Checks
from worldloom.generators.web.tasks.judge import judge
from worldloom.generators.web.tasks.scene import TaskScene


class TaskEnvironment(BrowserEnvironment):
    scene: TaskScene

    def __init__(self, scene: TaskScene, instance: Json, seed: int) -> None:
        self._checks, self._seed = Checks.model_validate(instance["checks"]), seed
        kept = scene.settings.judge_screenshots if self._checks.judged else 0
        self._for_judge: deque[Picture] = deque(maxlen=kept)
        self._first_pixels: dict[str, str] = {}  # a hash, by the key of the page
        super().__init__(scene, instance, seed)

    def observe(self) -> Observation:
        if self._for_judge.maxlen:
            key = self.screenshot_key()
            if not (self._for_judge and self._for_judge[-1].key == key):
                self._for_judge.append(Picture(key, self.screenshot()))
        return super().observe()

    def screenshot_key(self) -> str:
        """An action may change a canvas or an image, and leave the page's text as it was."""
        key, pixels = super().screenshot_key(), content_hash(self.screenshot().args[0])
        return key if self._first_pixels.setdefault(key, pixels) == pixels else f"{key}-{pixels}"

    def grade(self, answer: str) -> Outcome:
        checks, model = self._checks, self.scene.settings.judge
        is_right = checks.pass_unjudged(answer, self.page.url)
        if is_right and checks.judged:
            assert model is not None
            is_right = judge(
                model,
                self._seed,
                task=self.task,
                reference=checks.reference,
                answer=answer,
                page=self.page.text,
                screenshots=self._for_judge,
            )
        return graded(is_right)._replace(measures={"judged": float(checks.judged)})
