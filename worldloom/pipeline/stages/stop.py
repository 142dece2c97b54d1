"""The end of a curriculum that comes before its last round."""

from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.decisions import with_decisions
from worldloom.storage.records import Manifest


def stop(context: StageContext) -> Manifest:
    decision = context.plan.round_schedule.stop
    assert decision is not None
    return with_decisions(Manifest(stage="stop", round=context.round), context.log.url, [decision])
