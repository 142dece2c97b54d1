"""A curriculum whose rounds end as outcomes arrive, in any order and at any pace."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable

from worldloom.core.errors import InputError
from worldloom.core.plugins import UntrustedKindError, trusting
from worldloom.core.settings import Json
from worldloom.curricula.curriculum import Curriculum
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.pipeline.serve.settings import Served
from worldloom.pipeline.serve.tasks import Tasks
from worldloom.storage.files import Store
from worldloom.storage.records import Manifest

_VALIDATION_COLUMNS = ("success", "reward", "turns")


class Rounds:
    """A round ends once the curriculum's budget of train episodes or turns has come in.

    Nobody waits for that: an episode counts in the round in which it ends. Rounds go on after the
    curriculum has stopped, with its last settings, since the trainer decides when training ends.
    Only one thread may use it at a time.
    """

    def __init__(self, served: Served, tasks: Tasks) -> None:
        self._settings = served.loaded.recipe.curriculum
        self.curriculum = _curriculum_of(served, tasks)
        self.number = 1
        self.spent = 0  # of the round's budget
        self._outcomes: dict[str, list[Json]] = defaultdict(list)  # by split
        self._sampled: dict[str | None, list[Json]] = {}  # by the environment that was asked for

    @property
    def budget(self) -> int:
        return self._settings.steps or self._settings.episodes or 0

    @property
    def has_outcomes(self) -> bool:
        return any(self._outcomes.values())

    def next_task(self, environment: str | None = None) -> Json:
        """Tasks are sampled a round's worth at a time, as samplers and probes expect."""
        if not self._sampled.get(environment):
            settings = self._settings
            cost = settings.group * (self.curriculum.horizon() if settings.steps else 1)
            count = max(1, self.budget // cost)
            self._sampled[environment] = self.curriculum.draw(count, environment)
        return self._sampled[environment].pop()

    def horizon(self, instance: Json) -> int:
        """That of its environment and difficulty, for a held-out instance too."""
        turns = self.curriculum.horizons.get(instance["environment"])
        if turns is None:
            return self.curriculum.horizon()
        return turns.get(instance.get("difficulty", ""), max(turns.values()))

    def add(self, outcomes: Iterable[Json]) -> None:
        """Take rows of `episodes`, each with its `rewards` by component."""
        group_filter = self._settings.filter
        unearned = dict.fromkeys((group_filter and group_filter.components) or (), 0.0)
        for outcome in outcomes:
            self._outcomes[outcome["split"]].append(
                outcome | {"rewards": unearned | outcome["rewards"]}
            )
            if outcome["split"] == "train":
                self.spent += max(outcome["turns"], 1) if self._settings.steps else 1

    def end(self) -> Manifest:
        """Go on to the next round. Returns this round's manifest, which has no shards yet."""
        curriculum, horizons = self.curriculum, self.curriculum.horizons
        difficulties = {name: turns for name, turns in horizons.items() if "" not in turns}
        manifest = Manifest(
            stage=EXPLORE.name,
            round=self.number,
            horizons={name: max(turns.values()) for name, turns in horizons.items()},
            course={"round": self.number, "stage": curriculum.stage, "difficulties": difficulties},
            decisions=[decision | {"round": self.number} for decision in curriculum.decisions],
            metrics=_validation_metrics(self._outcomes["validation"]),
        )
        if curriculum.stopped:
            curriculum.decisions = []
        else:
            curriculum.update(self._outcomes["train"], manifest.metrics)
        self.number, self.spent = self.number + 1, 0
        self._outcomes.clear()
        self._sampled.clear()
        return manifest


class StateFile:
    """Keeps the curriculum as it was at the start of a round."""

    def __init__(self, location: str, rounds: Rounds) -> None:
        """Loads the file into `rounds`, if it exists."""
        self._store, self._name = Store.around(location)
        self._rounds = rounds
        self._newest: Json | None = None
        self._saved: Json | None = None
        if (data := self._store.read_if_present(self._name)) is None:
            return
        try:
            state = json.loads(data)
            rounds.curriculum.load_state_dict(state["curriculum"])
            rounds.number = int(state["round"])
        except (InputError, LookupError, TypeError, ValueError) as error:
            problem = f"holds no state that fits this curriculum ({error})"
            raise InputError(f"{location} {problem}; move it away") from None

    def snapshot(self) -> Json:
        return {"round": self._rounds.number, "curriculum": self._rounds.curriculum.state_dict()}

    def update(self, snapshot: Json) -> None:
        """Have the next `save` write this. Any thread may call it."""
        self._newest = snapshot

    def save(self) -> None:
        if (state := self._newest) is not self._saved:
            self._store.put(self._name, json.dumps(state).encode())
            self._saved = state


def _curriculum_of(served: Served, tasks: Tasks) -> Curriculum:
    recipe = served.loaded.recipe
    parts = ["", *(f"/{name}" for name in tasks.environments)]
    try:
        with trusting(served.trust):
            return Curriculum(
                recipe.curriculum.model_dump(mode="json", exclude={"rounds"}),
                tasks.of(None, "train"),
                seed=recipe.seed,
                metrics=[f"validation_{c}{part}" for c in _VALIDATION_COLUMNS for part in parts],
                environments=served.run.log.environments(),
            )
    except UntrustedKindError as error:
        raise UntrustedKindError(f"{error}; if you trust {served.run.url}, add --trust") from None
    except InputError as error:
        problem = str(error).partition(" (name your own")[0]
        raise InputError(f"curriculum.{problem} (--set changes it for serving)") from None


def _validation_metrics(outcomes: list[Json]) -> dict[str, float]:
    values = defaultdict(list)
    for outcome in outcomes:
        for column in _VALIDATION_COLUMNS if outcome["success"] is not None else ():
            for part in ("", f"/{outcome['environment']}"):
                values[f"validation_{column}{part}"].append(outcome[column])
    return {name: statistics.fmean(numbers) for name, numbers in values.items()}
