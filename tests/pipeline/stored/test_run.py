import pytest

import worldloom
from tests.runs import LAKES, make_run, rows
from worldloom import pipeline
from worldloom.report import write_report
from worldloom.storage.files import Store


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"environments": {"lakes": LAKES}, "curriculum": {"episodes": 4, "horizon": 2}}
    return make_run(tmp_path_factory.mktemp("stored"), **keys)


def test_a_run_does_for_its_location(run):
    assert worldloom.open(run).digest == run.digest
    assert pipeline.verify(run, workers=1).ok
    for given in (run, [run], {run: 1}):
        assert worldloom.Loader(given, 2, table="episodes").rows == 4


def test_one_run_needs_no_list_for_its_report(run):
    assert {write_report(given) for given in (run.url, run, [run])} == {f"{run.url}/report.html"}


def test_what_a_run_lacks_is_named_with_the_key_that_makes_it(run):
    with pytest.raises(worldloom.InputError, match=r"no samples .* `datasets`"):
        worldloom.Loader(run, 2)
    with pytest.raises(worldloom.InputError, match=r"no checkpoint.* `train`"):
        run.weights()


def test_a_curriculum_takes_instances_and_its_tasks_start_episodes(run):
    instances = run.instances()
    assert {instance["difficulty"] for instance in instances} == {"easy"}
    settings = {"horizon": 3, "stages": [{"name": "first", "difficulty": "easy"}]}
    for tasks in (instances, [instance["instance"] for instance in instances]):
        curriculum = worldloom.Curriculum(settings if tasks is instances else {"horizon": 3}, tasks)
        [task] = curriculum.draw(1)
        episode = run.environment(task)
        assert episode.horizon == curriculum.horizon(instances[0]) == 3
        assert episode.opening.text == run.environment(task["id"]).opening.text
        assert run.environment(task, 7).horizon == 7
        curriculum.update([task | {"success": True}])
        curriculum.update(row for row in rows(run, "episodes") if row["split"] == "train")
        assert curriculum.round == 3
    assert run.environment(instances[0]).horizon == 10
    for absent in ("0", "g", instances[0]["instance"][:-1]):
        with pytest.raises(worldloom.InputError, match="has no instance"):
            run.environment(absent)


def test_only_the_first_episode_by_id_asks_the_store(tmp_path, bucket, monkeypatch):
    environments = {"lakes": LAKES, "ponds": LAKES | {"seed": 1}}
    made = make_run(tmp_path, until="generate", output=f"{bucket}/run", environments=environments)
    first, *others = made.table("instances").to_table()["instance"].to_pylist()
    run, requests = worldloom.open(made), []
    filesystem = type(Store(bucket).filesystem)
    call = filesystem._call_s3

    async def counted(self, method, *arguments, **keys):
        requests.append(method)
        return await call(self, method, *arguments, **keys)

    monkeypatch.setattr(filesystem, "_call_s3", counted)
    run.environment(first)
    assert requests and len(run.log.blocks) == 20
    requests.clear()
    assert len({run.environment(id).scene.id for id in others}) == 20
    assert not requests
