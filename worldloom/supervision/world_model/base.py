"""What the world-model kinds share: labels that describe states, and segments of episodes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, cast

from worldloom.agents.episode import Episode
from worldloom.agents.formats import on_own_lines
from worldloom.core.abilities import Dynamics, HasFacts, HasState, ShowsStates
from worldloom.core.environment import Generator, is_answer
from worldloom.core.facts import Fact
from worldloom.core.observations import Message, Observation
from worldloom.core.representations import Representation, explain, write_facts
from worldloom.supervision.dataset import require
from worldloom.supervision.grading.labels import matches_facts
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, check_actions
from worldloom.supervision.sampling import Lengths, PathSampler
from worldloom.supervision.scene_data import EpisodePath, SceneData
from worldloom.supervision.templates import fill

# A chance must beat the next by this much to be the likeliest, and not a tie blurred by rounding.
MARGIN = 1e-9


def fact_scene(scene_data: SceneData) -> HasFacts:
    return cast(HasFacts, scene_data.scene)


class DescribesStates(GraphDataset):
    """A kind whose labels describe states."""

    needs: ClassVar[Sequence[type]] = (HasState, HasFacts)
    allows_stochastic: ClassVar[bool] = True

    representation: Representation = "natural"
    """Sentences; a grid of symbols, or predicates where there is no grid; or JSON."""

    def describe(self, facts: Sequence[Fact], scene_data: SceneData) -> str:
        return write_facts(facts, fact_scene(scene_data).terms, self.representation)

    def matches(
        self, reply: str, tag: str, facts: Sequence[Fact], scene_data: SceneData
    ) -> bool | None:
        """Whether a reply claims these facts and no others, or None if it describes no state."""
        return matches_facts(reply, tag, facts, fact_scene(scene_data), self.representation)

    def question(
        self,
        scene_data: SceneData,
        template: str,
        tag: str,
        answer: str,
        note: str = "",
        **fields: Observation | str,
    ) -> list[Message]:
        """A sample of one turn, whose reply is one field of the world-modelling format."""
        scene = fact_scene(scene_data)
        how = f"Reply in the form <{tag}>STATE</{tag}>. {explain(scene.terms, self.representation)}"
        return [
            Message("system", f"{scene.rules}\n\n{how}{note}"),
            Message("user", *fill(template, {"map": scene.overview(), **fields})),
            Message("assistant", f"<{tag}>{on_own_lines(answer)}</{tag}>"),
        ]


class FromSegments(GraphDataset):
    """A kind whose evidence is a few actions in a row from an episode."""

    needs: ClassVar[Sequence[type]] = (HasState, ShowsStates)
    allows_stochastic: ClassVar[bool] = True

    length: Lengths = Lengths()

    def obstacle(self, generator: Generator) -> str | None:
        return super().obstacle(generator) or unlisted_outcomes(generator)

    def segments(
        self, sampler: PathSampler, label: Callable[[Evidence], Evidence | None]
    ) -> Iterator[Evidence]:
        """Fresh stretches of each length in turn, with `label` giving each its answer or None."""
        scene_data = sampler.scene_data
        rollouts = scene_data.episode_paths()
        starts = [(rollout, i) for rollout in rollouts for i in range(len(rollout.nodes) - 1)]
        sampler.rng.shuffle(starts)

        def of_length(length: int) -> Iterator[Evidence]:
            tried = set()
            for rollout, offset in starts:
                evidence = _segment(rollout, offset, length)
                if evidence and evidence.path not in tried and sampler.is_fresh(*evidence.path[:2]):
                    tried.add(evidence.path)
                    if scene_data.is_usable(evidence.source) and (labelled := label(evidence)):
                        yield labelled

        streams = {length: of_length(length) for length in self.length.all}
        return sampler.by_length(self.length.all, lambda length: next(streams[length], None))


def unlisted_outcomes(generator: Generator) -> str | None:
    """One episode's luck is no label."""
    if generator.stochastic and not generator.can(Dynamics):
        return "its actions have random outcomes, and it cannot list them"
    return None


def outcomes_of(evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
    """The states in which a stretch may end. A scene that cannot list them has its episode's."""
    path = evidence.path
    require(scene_data.is_usable(path.source), "it shows a node that is not a usable view")
    check_actions(path.actions, scene_data.scene)
    if isinstance(scene_data.scene, Dynamics):
        return scene_data.ends(path.source, path.actions)
    rollout = scene_data.episode_path(evidence.details["episode"])
    segment = rollout and _segment(rollout, evidence.details["offset"], len(path.actions))
    require(segment and segment.path == path, "its episode did not take these actions between them")
    return {scene_data.state(path.target): 1.0}


def replay(rollout: EpisodePath, scene_data: SceneData) -> Episode | None:
    """A stored episode without its malformed turns, if it goes the way that it went then."""
    if not rollout.can_replay:
        return None
    with Episode(scene_data.scene, rollout.instance, rollout.horizon, rollout.seed) as episode:
        for actions in rollout.turns:
            if actions and not episode.stop_reason:
                episode.respond(episode.reply_for(actions))

    states = itertools.chain([episode.start], *(turn.states for turn in episode.turns))
    is_same = [state and scene_data.scene.node(state) for state in states] == list(rollout.nodes)
    return episode if is_same else None


def _segment(rollout: EpisodePath, offset: int, length: int) -> Evidence | None:
    actions = rollout.actions[offset : offset + length]
    if len(actions) < length or any(map(is_answer, actions)):
        return None
    ends = rollout.nodes[offset], rollout.nodes[offset + length]
    return Evidence(*ends, actions, "", details={"episode": rollout.episode, "offset": offset})
