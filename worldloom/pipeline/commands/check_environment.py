"""The checks that every environment must pass, built in or a user's."""

import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from worldloom.agents import Episode
from worldloom.agents.replies import ReplyStyle, format_reply, parse_reply
from worldloom.agents.scripted import answer_now
from worldloom.core.abilities import Dynamics, HasExpert, HasFacts, ShowsStates
from worldloom.core.environment import BadActionError, Scene
from worldloom.core.errors import WorldloomError
from worldloom.core.facts import same_facts
from worldloom.core.observations import IMAGE, Observation
from worldloom.core.representations import parse_facts, write_facts
from worldloom.pipeline.driver import run
from worldloom.pipeline.recipe.loading import load_recipe
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.verification.verify import verify
from worldloom.render.images import decode_image

_INSTANCES, _TURNS, _EXPERT_TURNS = 3, 4, 200
_NONSENSE = ("no such action", "answer(", "move(nan)", IMAGE, "\x00", "9" * 5000)


class ContractError(WorldloomError):
    """An environment breaks the contract. The message lists how."""


def check_environment(kind: str, **settings: Any) -> None:
    """Play a little of an environment, given its recipe keys. Raises ContractError if it errs."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = (_small_run(Path(folder, name), kind, settings) for name in "ab")
        problems = [f"an episode raised:\n{row['traceback']}" for row in _rows(first, "faults")[:1]]
        if first.digest != second.digest:
            problems.append("two runs differ: take all randomness from the given generator or seed")
        problems += verify(first.url, trust=True, workers=1).problems
        for instance in [] if problems else _rows(first, "instances")[:_INSTANCES]:
            problems += _check_rollout(first.environment(instance, _TURNS, trust=True))
            problems += _check_expert(first.environment(instance, _EXPERT_TURNS, trust=True))
    if problems:
        lines = [f"'{kind}' breaks the contract:", *dict.fromkeys(problems)]
        raise ContractError("\n- ".join(lines))


def _small_run(output: Path, kind: str, settings: dict[str, Any]) -> Run:
    """Each has a worker process of its own, and so its own hash salt and global generators."""
    recipe = {
        "environments": {"checked": {"kind": kind, "scenes": {"procedural": 2}, **settings}},
        "splits": {"train": 1},
        "agent": "random",
        "curriculum": {"episodes": 2 * _INSTANCES, "group": 2, "horizon": _TURNS},
        "failure_budget": 1,
    }
    file = output.with_suffix(".yaml")
    file.write_text(json.dumps(recipe))
    return run(load_recipe(file, output=output, workers=1))


def _rows(stored_run: Run, table: str) -> list[dict[str, Any]]:
    return stored_run.table(table).to_table().to_pylist()


def _check_rollout(episode: Episode) -> Iterator[str]:
    scene, rng = episode.scene, random.Random(0)
    if not (scene.rules and episode.environment.task):
        yield "the scene needs `rules` and a `task`"
    yield from _check_parsing(scene)
    yield from _check_observation(episode.opening)
    while not episode.stop_reason:
        before, [action] = episode.state, episode.environment.random_actions(rng, 1)
        turn = episode.respond(format_reply([action]))
        if list(turn.actions) != [action]:
            yield f"the action {action[:60]!r} does not parse as itself"
            break
        yield from _check_call(scene, action)
        yield from _check_observation(turn.observation)
        if before is not None and episode.state is not None:
            yield from _check_state(scene, episode.state)
            if isinstance(scene, Dynamics):
                yield from _check_step(scene, before, action, episode.state)
    episode.close()


def _check_call(scene: Scene, action: str) -> Iterator[str]:
    style = ReplyStyle(format="tool_calls")
    try:
        if parse_reply(format_reply([action], style, scene), scene, style) != [action]:
            yield f"the tool call for {action[:60]!r} gives another action"
    except BadActionError as error:
        yield f"no call to the scene's `tools` takes the action {action[:60]!r}: {error}"


def _check_parsing(scene: Scene) -> Iterator[str]:
    for text in _NONSENSE:
        try:
            scene.parse_action(text)
        except BadActionError:
            continue
        except Exception as error:
            yield f"parse_action({text[:20]!r}) raises {type(error).__name__}, not BadActionError"
        else:
            yield f"parse_action accepts {text[:20]!r}"


def _check_observation(observation: Observation) -> Iterator[str]:
    if observation.text.count(IMAGE) != len(observation.pictures):
        yield f"an observation must have one {IMAGE} mark for each image"
    for picture in observation.pictures:
        decode_image(picture.draw().data)


def _check_state(scene: Scene, state: str) -> Iterator[str]:
    try:
        json.loads(state)
    except (TypeError, ValueError):
        yield f"a state must be JSON text, not {state!r}"
    pictures = scene.show(state).pictures if isinstance(scene, ShowsStates) else ()
    if pictures and scene.key(state) not in [picture.key for picture in pictures]:
        yield "a state's own image must have the state's key"
    if isinstance(scene, HasFacts):
        facts, terms = scene.facts(state), scene.terms
        origin = next((v for t, v in facts if t == terms.origin and not isinstance(v, str)), None)
        for form in ("natural", "symbolic", "structured"):
            parsed = parse_facts(write_facts(facts, terms, form), terms, form, origin)
            if not same_facts(parsed, facts, terms):
                yield f"its facts do not survive being written in the {form} form: {facts}"


def _check_step(scene: Dynamics, before: str, action: str, after: str) -> Iterator[str]:
    outcomes = scene.outcomes(before, action)
    if scene.key(after) not in [scene.key(state) for state, _ in outcomes]:
        yield f"`step` and `outcomes` disagree about {action!r}"
    if abs(sum(probability for _, probability in outcomes) - 1) > 1e-6:
        yield "the chances of an action's outcomes must add up to 1"
    if len(outcomes) > 1 and not scene.settings.stochastic:
        yield "an action has several outcomes, so the generator must say that it is `stochastic`"


def _check_expert(episode: Episode) -> Iterator[str]:
    environment = episode.environment
    if isinstance(environment, HasExpert) and not episode.scene.settings.stochastic:
        while not episode.stop_reason:
            plan = environment.expert_actions()
            episode.respond(format_reply(plan[:1]) if plan else answer_now(episode) or "")
        if not episode.success:
            yield f"its expert does not solve an instance within {_EXPERT_TURNS} turns"
    episode.close()
