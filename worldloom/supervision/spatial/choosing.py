"""Choosing questions whose answers the objects' names do not tell."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldloom.supervision.evidence import Evidence
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.spatial.questions import TYPES, Subject
from worldloom.supervision.spatial.walkthrough import Walkthrough
from worldloom.supervision.spatial.wordings import wordings_of

Nodes = tuple[str, ...]

_PROPOSALS = 40  # for one question, of which the least predictable is asked
_MOST_BIAS = 1.0  # beyond which the names in a question would point to its answer


class _Candidate(NamedTuple):
    walk: Walkthrough
    subject: Subject
    answer: str

    @property
    def names(self) -> list[str]:
        return [self.walk.objects[id].category for id in self.subject.ids]


def ask(name: str, stretches: list[Nodes], least: int, sampler: PathSampler) -> Iterator[Evidence]:
    """Questions of one type about a scene's walkthroughs, with at least `least` frames each."""
    if TYPES[name].form == "coordinates":
        return _in_turns(name, _windows(stretches, 1), sampler)
    if TYPES[name].answers_in_sets:
        return _in_sets(name, _windows(stretches, least), sampler)
    return _in_turns(name, stretches, sampler)


def identity_of(name: str, subject: Subject, nodes: Sequence[str]) -> Sequence[str]:
    return name, TYPES[name].key(subject), "".join(nodes)


def _windows(stretches: list[Nodes], length: int) -> list[Nodes]:
    windows = (nodes[n : n + length] for nodes in stretches for n in range(len(nodes) - length + 1))
    return [*dict.fromkeys(windows)]


def _in_turns(name: str, stretches: list[Nodes], sampler: PathSampler) -> Iterator[Evidence]:
    """Walkthroughs take turns, and drop out when they give no question."""
    queue = sampler.rng.sample(stretches, len(stretches))
    for nodes in queue:
        if evidence := _least_predictable(name, nodes, sampler):
            queue.append(nodes)
            yield evidence


def _least_predictable(name: str, nodes: Nodes, sampler: PathSampler) -> Evidence | None:
    """Of some questions, the one whose names have so far pointed least to its answer."""
    kind, balancer, scored = TYPES[name], sampler.balancer, []
    for candidate in _candidates(name, nodes, sampler):
        walk, subject, answer = candidate
        right = kind.class_of(answer)
        wrong = [other for other in kind.alternatives(subject, walk, sampler.rng) if other != right]
        cues = [(name, *cue) for cue in kind.cues(subject, candidate.names, right)]
        scored.append((balancer.bias(cues), candidate, cues, wrong))
    if not scored:
        return None
    bias, candidate, cues, wrong = min(scored, key=lambda each: each[0])
    if bias > _MOST_BIAS:
        return None
    others = (kind.cues(candidate.subject, candidate.names, each) for each in wrong)
    balancer.note(cues, [[(name, *cue) for cue in each] for each in others])
    return _evidence(name, candidate, wrong, sampler)


def _in_sets(name: str, stretches: list[Nodes], sampler: PathSampler) -> Iterator[Evidence]:
    """A category is asked about only once a walkthrough is ready for every answer."""
    ready: dict[str, dict[str, _Candidate]] = defaultdict(dict)
    answers = TYPES[name].answers_in_sets
    for nodes in sampler.rng.sample(stretches, len(stretches)):
        for candidate in _candidates(name, nodes, sampler):
            by_answer = ready[candidate.names[0]]
            by_answer[candidate.answer] = candidate
            if by_answer.keys() >= set(answers):
                for answer in sampler.rng.sample(answers, len(answers)):
                    yield _evidence(name, by_answer.pop(answer), [], sampler)


def _candidates(name: str, nodes: Nodes, sampler: PathSampler) -> Iterator[_Candidate]:
    kind, walk = TYPES[name], Walkthrough.of(nodes, sampler.scene_data)
    proposals = itertools.islice(iter(lambda: kind.propose(walk, sampler.rng), None), _PROPOSALS)
    for subject in {kind.key(subject): subject for subject in proposals}.values():
        answer = kind.may_name(subject, walk) and kind.answer(subject, walk)
        if answer and sampler.is_fresh(*identity_of(name, subject, nodes)):
            yield _Candidate(walk, subject, answer)


def _evidence(name: str, candidate: _Candidate, wrong: list[str], sampler: PathSampler) -> Evidence:
    (walk, subject, answer), options = candidate, None
    if TYPES[name].form == "choice":
        options, answer = sampler.shuffle_options(answer, wrong)
    details = {
        "question": name,
        "objects": candidate.names,
        "ids": list(subject.ids),
        **subject.variant,
        "frames": list(walk.nodes),
        "phrasing": sampler.rng.randrange(len(wordings_of(name, subject))),
    }
    return Evidence(walk.nodes[0], walk.nodes[-1], None, answer, options, details)
