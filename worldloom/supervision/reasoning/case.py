"""One sample's reasoning: what the writer is asked, what it is held to, and the new row."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from worldloom.agents.formats import has_field, on_own_lines
from worldloom.agents.replies import ReplyStyle
from worldloom.agents.rewards.exact import contradicts_itself, false_claims
from worldloom.core.abilities import Dynamics, HasFacts
from worldloom.core.facts import Fact, origin_among, unmatched
from worldloom.core.observations import Drawing, Message, Picture
from worldloom.core.representations import Representation, explain, parse_facts, write_facts
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.models.reasoning import split_reply
from worldloom.supervision.dataset import WrongLabelError, require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.reasoning.claims import verdicts
from worldloom.supervision.scene_data import SceneData

SUFFIX = ".reasoned"  # of a dataset's name

_SLOTS = {
    "observation": "THE STATE AT THE START",
    "reasoning": "HOW THE ANSWER FOLLOWS",
    "prediction": "THE STATE AT THE END",
}
_TAG = re.compile(r"</?[a-z_]+>|<\|\w+\|>", re.IGNORECASE)
_ANSWER = re.compile(r"\banswer ?(?:\(|is |: ?)(?:option )?\(?([A-Z])\b(?! [a-z])|\banswer\((\w)\)")


class RejectedError(WrongLabelError):
    """Reasoning has failed its check. `cause` is the name under which that is counted."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"its reasoning {detail}")
        self.cause = cause


class Case:
    """A stored sample of one question and its reply."""

    def __init__(
        self, sample: Mapping[str, Any], scene_data: SceneData, representation: Representation
    ) -> None:
        self._sample, self._representation = sample, representation
        self._system, self._question, reply = (m["content"] for m in sample["messages"])
        self._reply = split_reply(reply).answer  # the writer's reasoning replaces any other
        self._scene = scene = scene_data.scene if isinstance(scene_data.scene, HasFacts) else None
        self._truths: dict[str, Sequence[Fact]] = {}  # by field
        self._known: dict[str, Sequence[Fact]] = {}  # as far as the question lets them be known
        self._facts_on_path: list[Sequence[Fact]] = []
        if scene:
            start, end = scene_data.state(sample["source"]), scene_data.state(sample["target"])
            self._truths["observation"] = scene.unfiltered.facts(start)
            self._known["observation"] = scene.facts(start)
            if sample["actions"] and (foreseeable := scene.foreseeable(end, [start])):
                self._truths["prediction"] = scene.unfiltered.facts(end)
                self._known["prediction"] = foreseeable
            between = _states_between(scene, start, sample["actions"] or ())
            self._facts_on_path = [
                scene.unfiltered.facts(state) for state in {start, *between, end}
            ]
        self._format_fields = _format_fields(sample)
        # What the known reply states already is not said twice.
        self._fields = [
            field
            for field in self._format_fields or _SLOTS
            if field == "reasoning" or (self._known.get(field) and f"<{field}>" not in self._reply)
        ]

    def request(self) -> list[Message]:
        notes = [f"The right reply to this question is:\n{self._reply}"]
        for field, facts in self._known.items():
            when = "start" if field == "observation" else "end"
            notes.append(f"The state at the {when} is:\n{self._describe(facts)}")
        notes.append(
            "Write the thinking of someone who has only the question, and works that reply out. "
            "Do not say that you were told it, and do not give the reply itself. Say nothing of "
            f"any thing's place that is not true. Use the form {self._form}."
        )
        images = self._sample["images"] or ()
        pictures = tuple(Picture(i["path"], partial(Drawing, i["bytes"])) for i in images)
        question = f"{self._system}\n\n{self._question}"
        return [Message("user", "\n\n".join([question, *notes]) + self._notation, pictures)]

    def row(self, written: str, writer: str, least_claims: int) -> Json:
        """The sample with this reasoning before its reply. Raises RejectedError if it fails."""
        fields = self._read(written)
        claims = sum(self._check(name, text) for name, text in fields.items())
        if claims < least_claims:
            raise RejectedError("too_few_claims", f"has {claims} claims that can be checked")
        sample = self._sample
        form = self._thought({field: _SLOTS[field] for field in self._fields})
        request = f" Begin that reply by thinking, in the form {form}.{self._notation}"
        texts = (self._system + request, self._question, self._thought(fields) + self._reply)
        details = {k: v for k, v in json.loads(sample["details"]).items() if k != "claims"}
        origin = {"sample": sample["id"], "claims": claims, "representation": self._representation}
        return {
            **sample,
            "id": stable_id(sample["id"], SUFFIX),
            "dataset": sample["dataset"] + SUFFIX,
            "messages": [
                {**m, "content": t} for m, t in zip(sample["messages"], texts, strict=True)
            ],
            "labelled_by": "model",
            "details": json.dumps(details | {"reasoned": origin | {"by": writer}}),
        }

    def check_row(self, row: Mapping[str, Any]) -> None:
        """Raise WrongLabelError unless a stored row is this sample with reasoning that passes."""
        thought = row["messages"][-1]["content"].partition("</think>")[0].removeprefix("<think>")
        expected = self.row(thought, origin_of(row)["by"], least_claims=0)
        # As for any sample, the wording of the system message may improve between releases.
        expected["messages"][0] = row["messages"][0]
        for column, value in expected.items():
            require(
                column == "round" or row[column] == value, f"its `{column}` is not its sample's"
            )

    @property
    def _form(self) -> str:
        return "".join(f"<{field}>{_SLOTS[field]}</{field}>" for field in self._fields)

    @property
    def _notation(self) -> str:
        if self._scene is None or len(self._fields) == 1:
            return ""
        return f" {explain(self._scene.terms, self._representation)}"

    def _thought(self, fields: Mapping[str, str]) -> str:
        """A reply format needs all of its fields, even those with nothing to say."""
        texts = dict.fromkeys(self._format_fields, "") | dict(fields)
        tagged = (f"<{name}>{on_own_lines(text)}</{name}>" for name, text in texts.items())
        return f"<think>{''.join(tagged)}</think>"

    def _describe(self, facts: Sequence[Fact]) -> str:
        assert self._scene
        return write_facts(facts, self._scene.terms, self._representation)

    def _read(self, written: str) -> dict[str, str]:
        """Text around the fields is left out."""
        pattern = r"\s*".join(
            f"<{field}>((?:(?!<{field}>).)*?)</{field}>" for field in self._fields
        )
        matches = list(re.finditer(pattern, written, re.DOTALL))
        texts = [text.strip() for text in matches[-1].groups()] if matches else [""]
        if not all(texts) or any(_TAG.search(text) or text in _SLOTS.values() for text in texts):
            raise RejectedError("malformed", f"is not in the form {self._form}")
        return dict(zip(self._fields, texts, strict=True))

    def _check(self, field: str, text: str) -> int:
        """How many claims a field makes, all of which are true."""
        letters = {(first or second).upper() for first, second in _ANSWER.findall(text)}
        if self._sample["options"] and letters - {self._sample["answer"]}:
            raise RejectedError("other_answer", "arrives at another answer")
        if self._scene is None:
            return 0
        terms = self._scene.terms
        if field == "reasoning":
            claim_verdicts = list(verdicts(text, self._facts_on_path, terms))
            if not all(claim_verdicts):
                raise RejectedError("false_claim", "says what is true at no point")
            return len(claim_verdicts)
        truth = self._truths[field]
        claims = parse_facts(text, terms, self._representation, origin_among(truth, terms))
        if false_claims(claims, truth, terms) or contradicts_itself(claims, truth, terms):
            raise RejectedError("false_claim", f"has a false {field}")
        before = self._truths["observation"] if field == "prediction" else ()
        if unmatched(unmatched(self._known[field], before, terms), claims, terms):
            raise RejectedError("incomplete", f"leaves facts out of its {field}")
        return len(claims)


def origin_of(row: Mapping[str, Any]) -> Json:
    """The `sample` that a reasoned row was made from, and how."""
    return json.loads(row["details"])["reasoned"]


def _format_fields(sample: Mapping[str, Any]) -> list[str]:
    """The fields within `<think>` that a sample's reply format prescribes, if it has such."""
    replies = Evidence.of(sample).replies
    if not (isinstance(replies, ReplyStyle) and replies.describes_states):
        return []
    return [field for field in _SLOTS if has_field(replies.format, field)]


def _states_between(scene: HasFacts, start: str, actions: Sequence[str]) -> set[str]:
    if not isinstance(scene, Dynamics):
        return set()
    ends = (scene.distribution(start, actions[:done]) for done in range(1, len(actions)))
    return {state for probabilities in ends for state in probabilities}
