"""Any episode on the web, relabelled with a page that it did reach."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from worldloom.agents.episode import build_conversation, system_fields
from worldloom.agents.replies import ReplyStyle, format_reply
from worldloom.agents.rules import Rules
from worldloom.core.abilities import HasState
from worldloom.core.observations import Message
from worldloom.core.pages import Pages
from worldloom.core.ranges import Range
from worldloom.core.settings import Count
from worldloom.supervision.dataset import require
from worldloom.supervision.dialogues import Conversation
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import EpisodePath, SceneData
from worldloom.supervision.templates import fill
from worldloom.supervision.web.steps import Step, address_of, check_taken, pages_of, steps_of


class PagePathLengths(Range):
    """The actions on the path to a page. Each length gets an equal share."""

    min: Count = 1
    max: Annotated[Count, Field(le=100)] = 8


class PageHindsight(Conversation):
    """Any episode, failed ones too, with a page that it reached as its goal and no loops."""

    needs: ClassVar[Sequence[type]] = (HasState, Pages)
    allows_stochastic: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("task",)
    optional_fields: ClassVar[Sequence[str]] = ("rules", "reply_format")

    length: PagePathLengths = PagePathLengths()

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data, lengths = sampler.scene_data, self.length.all
        shortest: dict[tuple[str, str], Evidence] = {}
        for rollout in scene_data.episode_paths():
            for nodes, actions in _page_paths(rollout, scene_data):
                best = shortest.get(ends := (nodes[0], nodes[-1]))
                if best is None or len(actions) < len(best.path.actions):
                    horizon = max(scene_data.horizon, len(actions))
                    details = {"episode": rollout.episode, "nodes": nodes, "horizon": horizon}
                    shortest[ends] = Evidence(*ends, actions, actions[-1], details=details)
        waiting: dict[int, list[Evidence]] = {length: [] for length in lengths}
        for evidence in sampler.rng.sample(list(shortest.values()), len(shortest)):
            if len(evidence.path.actions) in waiting and sampler.is_fresh(*evidence.path[:2]):
                waiting[len(evidence.path.actions)].append(evidence)
        for evidence in sampler.by_length(
            lengths, lambda n: waiting[n].pop() if waiting[n] else None
        ):
            targets = _targets(evidence.details["nodes"], scene_data)
            yield evidence._replace(details={**evidence.details, "targets": targets})

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        nodes, actions = evidence.details["nodes"], evidence.path.actions
        require((nodes[0], nodes[-1]) == evidence.path[:2], "its path has other ends")
        require(actions and len(nodes) == len(actions) + 1, "its actions do not match its pages")
        check_taken(map(Step, nodes, actions, nodes[1:]), evidence.details["episode"], scene_data)
        require(_arrives(nodes, scene_data), "it is at its goal before its last action")
        require(evidence.answer == actions[-1], "its answer is not its last action")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        targets = _targets(evidence.details["nodes"], scene_data)
        require(evidence.details["targets"] == targets, f"the turns worth imitating are {targets}")

    def loss_mask(self, evidence: Evidence) -> list[bool] | None:
        targets = evidence.details["targets"]
        return None if all(targets) else targets

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        scene, details = pages_of(scene_data), evidence.details
        style = evidence.replies if isinstance(evidence.replies, ReplyStyle) else None
        task = scene.task_to_reach(scene_data.state(evidence.target))
        system = fill(template, system_fields(scene, task, style)).text
        observations = [scene_data.show(node) for node in details["nodes"][:-1]]
        replies = [format_reply([action], style, scene) for action in evidence.path.actions]
        rules = Rules(replies=style)
        return build_conversation(system, observations, replies, details["horizon"], rules)


def _page_paths(rollout: EpisodePath, scene_data: SceneData) -> Iterator[tuple[list[str], ...]]:
    """The shortest path to each page that an episode opened, among that episode's own steps."""
    steps, reached = steps_of(rollout, scene_data), {rollout.nodes[0]}
    queue = deque([([rollout.nodes[0]], list[str]())])
    while queue:
        nodes, actions = queue.popleft()
        for source, action, target in steps:
            if source == nodes[-1] and target not in reached:
                reached.add(target)
                queue.append(([*nodes, target], [*actions, action]))
                if _arrives(queue[-1][0], scene_data):
                    yield queue[-1]


def _arrives(nodes: Sequence[str], scene_data: SceneData) -> bool:
    *before, last = (address_of(node, scene_data) for node in nodes)
    return last not in before


def _targets(nodes: Sequence[str], scene_data: SceneData) -> list[bool]:
    """A turn is a detour if its page offered a later page of the path than the one it led to."""
    scene, states = pages_of(scene_data), [*map(scene_data.state, nodes)]
    return [
        not any(scene.offers(state, later) for later in states[number + 2 :])
        for number, state in enumerate(states[:-1])
    ]
