"""What every engine must do. A subclass gives the fixture `settings`, for two workers."""

import time
from functools import partial

import psutil
import pytest

from tests.engines import calls
from tests.engines.job import JOB, disturbed, expected_digest, wait_for
from tests.runs import make_run
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.engines import ENGINES
from worldloom.engines.engine import Failure, Workload
from worldloom.storage.log import Log

PATIENT = 600


def results(workers, made, deadline=PATIENT, stage=""):
    outcomes = list(workers.map(made, deadline, stage))
    assert sorted(position for position, _ in outcomes) == list(range(len(made)))
    return [result for _, result in sorted(outcomes, key=lambda item: item[0])]


def has_ended(process):
    try:
        return psutil.Process(int(process)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class MapsCalls:
    @pytest.fixture(scope="class")
    @classmethod
    def workers(cls, settings, tmp_path_factory):
        engine = ENGINES.parse(settings | {"attempts": 2})
        with engine.start(Workload(str(tmp_path_factory.mktemp("output")))) as workers:
            yield workers

    def test_each_call_gives_its_result_once(self, workers):
        assert results(workers, [partial(pow, n, 2) for n in range(40)]) == [
            n * n for n in range(40)
        ]
        assert results(workers, []) == []

    def test_two_processes_work_at_once(self, workers, tmp_path):
        met = results(workers, [partial(calls.meet, tmp_path, name, 2) for name in "ab"], 120)
        assert met[0][0] != met[1][0]

    def test_what_a_worker_has_loaded_is_there_for_later_maps(self, workers):
        counts = [results(workers, [calls.count_in_this_process])[0] for _ in range(5)]
        assert max(counts) > 1

    def test_calls_have_the_main_thread_that_episode_deadlines_need(self, workers):
        assert results(workers, [calls.in_main_thread]) == [True]

    @pytest.mark.parametrize(
        ("how", "said"),
        [("raise", "ValueError: no luck"), ("die", "was killed"), ("hang", "deadline of 3 s")],
    )
    def test_a_failing_call_is_tried_again_and_then_set_aside(self, workers, tmp_path, how, said):
        once, always = tmp_path / "once", tmp_path / "always"
        made = [partial(calls.misbehave, how, once, 1), partial(calls.misbehave, how, always), int]
        mended, failure, bystander = results(workers, made, 3)
        assert (mended, bystander) == ("mended", 0)
        assert isinstance(failure, Failure) and said in failure.error
        assert ("in misbehave" in failure.traceback) == (how == "raise")
        assert len(calls.notes(once)) == len(calls.notes(always)) == 2

    def test_a_deadline_leaves_out_the_queue_and_the_imports(self, workers):
        made = [calls.SlowToImport(), calls.SlowToImport(), partial(time.sleep, 0.01)]
        assert results(workers, made, 2) == ["made", "made", None]

    def test_bad_input_is_raised_at_once_and_ends_the_other_calls(self, workers, tmp_path):
        hung = tmp_path / "hung"
        made = [partial(calls.misbehave, "hang", hung), partial(calls.refuse_once_noted, hung)]
        with pytest.raises(InputError, match=r"^the recipe is wrong$"):
            results(workers, made)
        wait_for(lambda: has_ended(calls.notes(hung)[0]))
        assert results(workers, [int]) == [0]


class RunsRecipes:
    @pytest.mark.slow
    def test_a_killed_worker_and_a_crash_before_a_manifest_change_nothing(
        self, settings, tmp_path, monkeypatch
    ):
        engine, commit = disturbed(settings, tmp_path / "killed"), Log.commit

        def crash_in_last_round(log, manifest):
            if (manifest.stage, manifest.round) == ("distill", 2):
                raise SystemExit
            return commit(log, manifest)

        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Log, "commit", crash_in_last_round)
            make_run(tmp_path, **JOB, engine=engine)
        assert (tmp_path / "killed").exists()
        assert Log.open(str(tmp_path / "recipe")).digest != expected_digest()
        assert make_run(tmp_path, **JOB, engine=engine).digest == expected_digest()

    def test_the_digest_is_the_same_on_s3_and_the_engine_verifies_the_run(
        self, settings, tmp_path, bucket
    ):
        run = make_run(tmp_path, **JOB, engine=settings, output=f"{bucket}/run")
        assert (run.url, run.digest) == (f"{bucket}/run", expected_digest())
        findings = pipeline.verify(run.url, engine=settings)
        assert findings.verified and findings.rows["samples", "replayed"] == run.log.rows["samples"]
        assert not run.log.store.names("mail") and not run.log.store.names("present")
