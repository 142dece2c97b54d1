"""The recipe's `diagnostics` section, and the measurement that it asks for."""

from collections.abc import Mapping, Sequence
from multiprocessing.pool import ThreadPool
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field

from worldloom.core.observations import Message
from worldloom.core.settings import Count, Positive, Settings
from worldloom.models import AnyModel, Client
from worldloom.storage.metrics import Metric
from worldloom.supervision.collapse.estimators import Scores, estimate
from worldloom.supervision.collapse.fields import FIELDS, ReplyField, passage_of
from worldloom.supervision.collapse.regimes import headline, regime_of

HEADLINE = ("mutual_information", "conditional_entropy", "retrieval_accuracy")


class Exchange(NamedTuple):
    """One turn: what the policy saw, and what it replied."""

    context: Sequence[Message]
    reply: str


def metric_name(name: str, field: str) -> str:
    """Among a round's metrics, where the whole reasoning has the plain names."""
    return name if field == "reasoning" else f"{field}_{name}"


class Diagnostics(Settings):
    """Measures whether the reasoning in each round's train episodes depends on its input."""

    metric_names: ClassVar[tuple[str, ...]] = tuple(
        metric_name(name, field) for field in FIELDS for name in HEADLINE
    )

    scorer: AnyModel | None = None
    """By default the model that rolled out the round."""
    samples: Annotated[int, Field(ge=2, le=1024)] = 64
    """Turns from each environment. Each is scored after every other, so the cost is its square."""
    turns: Literal["any", "first"] = "any"
    """Which turn is sampled from each episode."""
    fields: Annotated[list[ReplyField], Field(min_length=1)] = list(FIELDS)
    """`reasoning` is the whole of it, the other two included."""
    low_entropy: Positive = 0.2
    """In nats for each token. Text with less counts as fixed."""
    every: Count = 1
    """Measures in every n-th round."""

    def measure(
        self,
        exchanges: Sequence[Exchange],
        field: ReplyField,
        scorer: Client,
        before: Mapping[str, float] | None = None,
        threads: int = 1,
    ) -> list[Metric]:
        """Nothing if no reply has the field. `before` has the last metrics, for moving averages."""
        scores = cross_score(exchanges, field, scorer, threads)
        if scores is None:
            return []
        estimates = headline(scores)
        regime = regime_of(scores, estimates, self.low_entropy)
        metrics = [Metric(name, *interval) for name, interval in estimates.items()]
        published = estimate(scores, before).items()
        metrics += [Metric(name, value) for name, value in published if name not in estimates]
        return [metric._replace(condition={"field": field, "regime": regime}) for metric in metrics]


def cross_score(
    exchanges: Sequence[Exchange], field: ReplyField, scorer: Client, threads: int = 1
) -> Scores | None:
    """Each passage after each distinct context, or None if there are fewer than two of those."""
    contexts: dict[object, tuple[Sequence[Message], str]] = {}
    texts, own_columns = [], []
    for context, reply in exchanges:
        if passage := passage_of(reply, field):
            key = tuple((role, text, *(p.key for p in images)) for role, text, images in context)
            contexts.setdefault((key, passage.prefix), (context, passage.prefix))
            own_columns.append(list(contexts).index((key, passage.prefix)))
            texts.append(passage.text)
    if len(contexts) < 2:
        return None

    def column(context: tuple[Sequence[Message], str]) -> list[list[float]]:
        return scorer.score(*context, texts)

    # A pool's threads are not waited for after Ctrl-C or an error, as an executor's would be.
    with ThreadPool(min(threads, len(contexts))) as pool:
        each = pool.imap if threads > 1 else map  # torch aborts at exit in a thread that is left
        columns = list(each(column, contexts.values()))
    return Scores(list(zip(*columns, strict=True)), own_columns, range(len(columns)))
