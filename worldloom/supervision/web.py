"""Samples from the pages that episodes went through. Making them needs no browser."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import Field

from worldloom.agents.episode import SYSTEM_TEMPLATE, build_conversation, system_fields
from worldloom.agents.replies import format_reply
from worldloom.core.abilities import HasState, Pages
from worldloom.core.environment import is_answer
from worldloom.core.observations import Message
from worldloom.core.ranges import Range
from worldloom.core.settings import Count
from worldloom.supervision.dataset import require
from worldloom.supervision.grading.answers import read_passage
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, split_options
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import EpisodePath, SceneData
from worldloom.supervision.templates import fill, list_options, question

Step = tuple[str, str, str]  # source, action, target

_CANDIDATES = 24


class NextPage(GraphDataset):
    """Given a page and an action, choose or write the page that follows."""

    needs: ClassVar[Sequence[type]] = (HasState, Pages)
    allows_stochastic: ClassVar[bool] = True  # its questions ask what did follow
    optional_fields: ClassVar[Sequence[str]] = ("options",)
    wordings: ClassVar[Sequence[str]] = (
        "The browser showed this:\n{start}\nWhat did it show after {action}?\n{options}",
        "Before:\n{start}\nAction: {action}\nGive the page that followed.\n{options}",
        "{start}\nOn this page the user did {action}. What came next?\n{options}",
    )

    format: Literal["choice", "open"] = "choice"
    """Whether the page is chosen among four, or its text written out."""

    @property
    def required_fields(self) -> Sequence[str]:
        return ("start", "action", "options") if self.format == "choice" else ("start", "action")

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data
        rollouts = scene_data.episode_paths()
        steps = {step: r.episode for r in rollouts for step in _steps(r, scene_data)}
        for (source, action, target), episode in sampler.rng.sample([*steps.items()], len(steps)):
            if not sampler.is_fresh(source, target) or scene_data.look_the_same(source, target):
                continue
            exits = scene_data.graph.neighbours(source)
            if any(edge.action == action and edge.target != target for edge in exits):
                continue  # it has also led elsewhere, so either label would be luck
            evidence = Evidence(source, target, [action], "", details={"episode": episode})
            if self.format == "open":
                yield evidence._replace(answer=_text(target, scene_data))
            elif wrong := _distractors(evidence, sampler):
                options, letter = sampler.shuffle_options(target, wrong)
                yield evidence._replace(answer=letter, options=options)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        _check_page_path([evidence.source, evidence.target], evidence, scene_data)
        if self.format == "open":
            truth = _text(evidence.target, scene_data)
            require(evidence.answer == truth, "its answer is not its target's text")
            return
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == evidence.target, f"option {evidence.answer} is not its target")
        for node in wrong:
            require(_differ(node, right, scene_data), f"the distractor {node} is invalid")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        start, [action] = scene_data.show(evidence.source), evidence.path.actions
        if self.format == "choice":
            options = list_options([scene_data.show(node) for node in evidence.options or ()])
            reply = f"answer({evidence.answer})"
            fields: dict[str, Any] = {"start": start, "action": action, "options": options}
            note = "The site may since have changed."
            return question(
                evidence, scene_data, template, reply, "answer(LETTER)", "", note, **fields
            )
        return [
            Message("system", f"{scene_data.scene.rules}\n\nReply with the text of the next page."),
            Message("user", *fill(template, {"start": start, "action": action, "options": ""})),
            Message("assistant", evidence.answer),
        ]

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        if self.format == "choice":
            return super().accepts(reply, evidence, scene_data)
        page = read_passage(reply)
        return None if page is None else page.split() == evidence.answer.split()


class PagePathLengths(Range):
    """The actions on the way to a page. Each length gets an equal share."""

    min: Count = 1
    max: Annotated[Count, Field(le=100)] = 8


class PageHindsight(GraphDataset):
    """Any episode, failed ones too, with a page that it reached as its goal and no detours."""

    needs: ClassVar[Sequence[type]] = (HasState, Pages)
    allows_stochastic: ClassVar[bool] = True
    is_dialogue: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("task",)
    wordings: ClassVar[Sequence[str]] = (SYSTEM_TEMPLATE,)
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
        return sampler.by_length(lengths, lambda n: waiting[n].pop() if waiting[n] else None)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        nodes = evidence.details["nodes"]
        require((nodes[0], nodes[-1]) == evidence.path[:2], "its way has other ends")
        _check_page_path(nodes, evidence, scene_data)
        require(_arrives(nodes, scene_data), "it is at its goal before its last action")
        require(evidence.answer == evidence.path.actions[-1], "its answer is not its last action")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        scene, details = _pages(scene_data), evidence.details
        task = scene.task_to_reach(scene_data.state(evidence.target))
        system = fill(template, system_fields(scene, task)).text
        observations = [scene_data.show(node) for node in details["nodes"][:-1]]
        replies = [format_reply([action]) for action in evidence.path.actions]
        return build_conversation(system, observations, replies, details["horizon"])


def _pages(scene_data: SceneData) -> Pages:
    return cast(Pages, scene_data.scene)


def _text(node: str, scene_data: SceneData) -> str:
    return _pages(scene_data).page_text(scene_data.state(node))


def _address(node: str, scene_data: SceneData) -> str:
    return _pages(scene_data).address(scene_data.state(node))


def _steps(rollout: EpisodePath, scene_data: SceneData) -> list[Step]:
    """Those that changed the page, and would do the same however it had been reached."""
    steps = zip(rollout.nodes, rollout.actions, rollout.nodes[1:], strict=False)
    return [
        (source, action, target)
        for source, action, target in steps
        if source != target
        and not (is_answer(action) or _pages(scene_data).uses_history(action))
        and scene_data.is_usable(source)
        and scene_data.is_usable(target)
    ]


def _page_paths(rollout: EpisodePath, scene_data: SceneData) -> Iterator[tuple[list[str], ...]]:
    """The shortest path to each page that an episode opened, among that episode's own steps."""
    steps, reached = _steps(rollout, scene_data), {rollout.nodes[0]}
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
    *before, last = (_address(node, scene_data) for node in nodes)
    return last not in before


def _check_page_path(nodes: Sequence[str], evidence: Evidence, scene_data: SceneData) -> None:
    episode, actions = evidence.details["episode"], evidence.path.actions
    rollout = scene_data.episode_path(episode)
    require(actions and len(nodes) == len(actions) + 1, "its actions do not match its pages")
    taken_steps = set(_steps(rollout, scene_data) if rollout else ())
    is_taken = taken_steps.issuperset(zip(nodes, actions, nodes[1:], strict=False))
    require(is_taken, f"episode {episode} did not take these steps")


def _distractors(evidence: Evidence, sampler: PathSampler) -> list[str] | None:
    """Pages from around the start, where the site has enough of them."""
    scene_data, chosen = sampler.scene_data, [evidence.target]
    near = scene_data.nearest(evidence.source, _CANDIDATES)
    for node in (*near, *sampler.usable_nodes(_CANDIDATES)):
        if node != evidence.source and all(_differ(node, other, scene_data) for other in chosen):
            chosen.append(node)
            if len(chosen) == len(LETTERS):
                return chosen[1:]
    return None


def _differ(node: str, other: str, scene_data: SceneData) -> bool:
    same_text = _text(node, scene_data) == _text(other, scene_data)
    return scene_data.is_usable(node) and not (same_text or scene_data.look_the_same(node, other))
