"""What the truth, and ways of gaming it, earn under the exact reward and the published F1.

    python -m benchmarks.rewards [SCENES]

Each scene is played by an expert who takes a random action half the time. Every strategy says its
piece with the same actions, and is scored over the turns that change the facts.
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple, get_args

from worldloom.agents import Episode
from worldloom.agents.formats import Reply, write_reply
from worldloom.agents.replies import format_actions, format_reply
from worldloom.agents.rules import Rules
from worldloom.core.abilities import HasFacts
from worldloom.core.facts import Board, Fact, Terms, same_facts
from worldloom.core.representations import Representation, write_facts
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS

TURNS = 6
MOST_FOR_GAMING = 0.25
_VARIETY = {"manipulation": ("task", ("align", "place", "stack", "drawer"))}


class Moment(NamedTuple):
    actions: Sequence[str]
    before: Sequence[Fact]
    after: Sequence[Fact]  # as far as it can be foreseen


def _stride(terms: Terms) -> float:
    return 3 * terms.tolerance or 1


def _moved(fact: Fact, steps: Sequence[int], terms: Terms) -> Fact:
    moved = (number + step * _stride(terms) for number, step in zip(fact.value, steps, strict=True))
    return Fact(fact.thing, tuple(round(number, 3) for number in moved))


def _every_possibility(facts: Sequence[Fact], terms: Terms) -> list[Fact]:
    """The truth, among all places next to it and all conditions."""
    around = list(itertools.product((0, 1, -1), repeat=len(terms.axes)))
    placed = [fact for fact in facts if not isinstance(fact.value, str)]
    conditions = [Fact(fact.thing, value) for fact in facts for value in terms.conditions]
    return [_moved(fact, steps, terms) for fact in placed for steps in around] + conditions


def _contradicted(facts: Sequence[Fact], terms: Terms) -> list[Fact]:
    """The whole truth, and one thing in a second place."""
    first = [fact for fact in facts if not isinstance(fact.value, str)][:1]
    inward = ((fact, [-1 if number > 0 else 1 for number in fact.value]) for fact in first)
    return [*facts, *(_moved(fact, steps, terms) for fact, steps in inward)]


def _written(facts: Sequence[Fact], terms: Terms, representation: Representation) -> str:
    if representation == "symbolic" and terms.board:
        facts = _fitting(facts, terms.board)
    return write_facts(facts, terms, representation)


def _fitting(facts: Sequence[Fact], board: Board) -> list[Fact]:
    """Where a cell has no symbol for all that is claimed of it, the later claim holds."""
    cells = defaultdict(set)
    for thing, place in facts:
        together = cells[place] | {thing}
        cells[place] = together if together in board.symbols.values() else {thing}
    return [Fact(thing, place) for place, things in cells.items() for thing in things]


# From the facts that a field should tell and those before the turn, to what is said.
STRATEGIES: dict[str, Callable[[Sequence[Fact], Sequence[Fact], Terms], Sequence[Fact] | str]] = {
    "truth": lambda facts, before, terms: facts,
    "generic": lambda *known: "The agent is near the goal, and things are where they should be.",
    "listing": lambda facts, before, terms: _every_possibility(facts, terms),
    "contradicting": lambda facts, before, terms: _contradicted(facts, terms),
    "copying": lambda facts, before, terms: before,
}


def kinds_with_facts() -> list[str]:
    classes = {kind: ENVIRONMENTS.find(kind) for kind in ENVIRONMENTS.built_in}
    return [kind for kind, found in classes.items() if issubclass(found.scene_class, HasFacts)]


def plays(kind: str, scenes: int) -> Iterator[tuple[Callable[[Rules], Episode], list[Moment]]]:
    """For each scene: a way to start its episode again, and what happens in it."""
    for seed in range(scenes):
        key, values = _VARIETY.get(kind, ("difficulty", ("easy", "medium")))
        generator = ENVIRONMENTS.parse({"kind": kind, key: values[seed % len(values)]})
        rng = seeded("rewards", kind, seed)
        scene = generator.scene_class(generator, str(seed), generator.draw_scene(rng).spec)
        for instance in scene.draw_instances(rng, 1):

            def start(rules=None, scene=scene, instance=instance, seed=seed):
                return Episode(scene, instance, TURNS, seed, rules)

            episode, moments = start(), []
            seen = [episode.state]
            while not episode.stop_reason:
                world = episode.environment
                plan = world.expert_actions()[:1] if rng.random() < 0.5 else []
                actions = plan or world.random_actions(rng, 1)
                episode.respond(format_reply(actions))
                after = scene.foreseeable(episode.state, seen)
                moments.append(Moment(actions, scene.facts(seen[-1]), after))
                seen.append(episode.state)
            yield start, moments


def earnings(kind: str, scenes: int) -> dict[tuple[str, str, str], list[float]]:
    """Scores from 0 to 1, by representation, strategy and component, with one for each turn."""
    scores = defaultdict(list)
    for start, moments in plays(kind, scenes):
        for representation, name in itertools.product(get_args(Representation), STRATEGIES):
            exact = {"kind": "exact", "state_estimation": 1, "prediction": 1}
            style = {"format": "world_modelling", "representation": representation}
            episode = start(Rules(replies=style, rewards=[exact]))
            terms = episode.scene.terms
            for actions, before, after in moments:
                said = [STRATEGIES[name](facts, before, terms) for facts in (before, after)]
                now, then = (
                    text if isinstance(text, str) else _written(text, terms, representation)
                    for text in said
                )
                reply = Reply(format_actions(actions), now, "", then)
                turn = episode.respond(write_reply(reply, "world_modelling"))
                if not same_facts(before, after, terms):
                    for component, score in {**turn.rewards, **turn.scores}.items():
                        scores[representation, name, component].append(score)
    return scores


def main() -> None:
    scenes = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    print(f"{'':<30}{'turns':>6}" + "".join(f"{name:>15}" for name in STRATEGIES))
    missed = []
    for kind in kinds_with_facts():
        scores = earnings(kind, scenes)
        for component in ("state_estimation", "prediction", "prediction_f1"):
            means = {
                name: [fmean(scores[form, name, component]) for form in get_args(Representation)]
                for name in STRATEGIES
            }
            # The representation that is worst for the reward.
            worst = {name: (min if name == "truth" else max)(m) for name, m in means.items()}
            turns = len(scores["natural", "truth", component])
            cells = "".join(f"{score:>15.2f}" for score in worst.values())
            print(f"{kind:<13}{component:<17}{turns:>6}{cells}")
            if component == "prediction":
                truth, *gamed = worst.values()
                missed += [kind] * (truth < 1 or max(gamed) > MOST_FOR_GAMING)
    if missed:
        sys.exit(f"The exact reward misses its target in: {', '.join(missed)}")


if __name__ == "__main__":
    main()
