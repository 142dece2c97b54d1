"""What a stage is given: the plan, and a way to have tasks run."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from worldloom.core.errors import WorldloomError
from worldloom.engines.engine import Failure, Workers
from worldloom.pipeline.planning.plan import Plan, StageRun
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.concurrency import share_slots
from worldloom.pipeline.work.item import WorkCall, WorkItem
from worldloom.pipeline.work.progress import Progress
from worldloom.storage.records import Block, WorkRecord

# How a pool of workers words it. Only here is it known which key set the deadline.
_PASSED_DEADLINE = "it passed its deadline"


class StageContext:
    def __init__(
        self, plan: Plan, step: StageRun, workers: Workers, progress: Progress, folder: str = ""
    ) -> None:
        """`folder` holds the task records of work that is no step of the plan."""
        self.plan = plan
        self.recipe = plan.recipe
        self.log = plan.log
        self.step = step
        self.round = step.round
        self._workers = workers
        self._progress = progress
        self._folder = folder or plan.work_folder(step)

    def scenes(self, block: Block) -> BlockScenes:
        scenes = BlockScenes.of(self.log, block, self.plan.environments[block.environment])
        # A file that moved in mid-round is recorded at its new place only after that round.
        return replace(scenes, input=scenes.input and self.plan.located(scenes.input))

    def run(self, tasks: Sequence[WorkItem], unit: str) -> list[WorkRecord]:
        """The tasks' records, in order. One that keeps failing stops the run."""
        records = {}
        with closing(self.results(tasks, unit)) as results:
            for position, result in results:
                if isinstance(result, Failure):
                    raise WorldloomError(
                        f"{self.step}: task {tasks[position].label} failed, also when tried again: "
                        f"{result.traceback or result.error}"
                    )
                records[position] = result
        return [records[position] for position in range(len(tasks))]

    def results(
        self, tasks: Sequence[WorkItem], unit: str
    ) -> Generator[tuple[int, WorkRecord | Failure], None, None]:
        """Each task's position and outcome, as they come. Committed ones come first."""
        if not tasks:
            return
        kept = self.committed(tasks)
        left = [position for position in range(len(tasks)) if position not in kept]
        work = sum(task.work for task in tasks)
        self._progress.begin(str(self.step), work, work - sum(tasks[p].work for p in left), unit)
        yield from kept.items()
        shared, most = share_slots([tasks[position] for position in left], self.recipe.engine.size)
        calls = [*map(self._assign, shared)]
        deadline, stage = self.recipe.deadlines.task, self.step.stage
        for number, result in self._workers.map(calls, deadline, stage, most) if calls else ():
            self._progress.advance(tasks[left[number]].work)
            if isinstance(result, Failure) and result.error.startswith(_PASSED_DEADLINE):
                remedy = "to allow more, raise `deadlines.task`"
                result = result._replace(error=f"{result.error}; {remedy}")
            yield left[number], result

    def committed(self, tasks: Sequence[WorkItem]) -> dict[int, WorkRecord]:
        """The records that earlier tries at this step left, by their tasks' positions."""
        present = set(self.log.store.names(self._folder))
        calls = {i: call for i, call in enumerate(map(self._assign, tasks)) if call.path in present}
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(calls, pool.map(WorkCall.__call__, calls.values()), strict=True))

    def discard(self, task: WorkItem) -> None:
        self.log.store.delete(self._assign(task).path)

    def _assign(self, task: WorkItem) -> WorkCall:
        path = f"{self._folder}/{task.label}.json"
        return WorkCall(task, self.log.url, path, self.recipe.render)
