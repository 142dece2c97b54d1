"""`worldloom audit` on whole runs: users' kinds, what it stores, and where that is shown."""

import errno
import json
import shutil
from pathlib import Path
from typing import ClassVar, Literal

import pytest

from tests.needs import ROOT
from tests.report.reading import report_of
from tests.runs import LAKES, ROOMS, cli, make_run
from tests.storage.loader.made_runs import add_samples
from tests.supervision.audit import planted
from tests.supervision.audit.planted import rows_of, store
from worldloom import InputError, pipeline
from worldloom.core.observations import Message, joined
from worldloom.pipeline.stored import audits
from worldloom.storage import files
from worldloom.storage.log import Log
from worldloom.supervision import Evidence, GraphDataset, list_options


class NextView(GraphDataset):
    """With `anywhere`, its distractors are sampled as those of 0.1.0's `path_to_view` were."""

    wordings = ("What do you see after {actions}?",)
    required_fields: ClassVar = ("actions",)
    distractors: Literal["anywhere", "alike"] = "anywhere"

    def draw(self, sampler):
        while path := sampler.path(1):
            options = sampler.usable_nodes(4)
            right = sampler.rng.randrange(4)
            if self.distractors == "anywhere":
                options[right] = path.target
            yield Evidence(*path, "ABCD"[right], options)

    def check(self, evidence, scene_data):
        pass

    def write(self, evidence, scene_data, template):
        options = list_options([scene_data.show(node) for node in evidence.options])
        asked = template.format(actions=evidence.actions[0])
        prompt = joined(scene_data.show(evidence.source), asked, options, separator="\n")
        return [Message("user", *prompt), Message("assistant", evidence.answer)]


SMALL = {
    "environments": {"lakes": LAKES | {"slip": 0}},
    "datasets": [{"kind": "view_distance", "samples": 10}],
}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    kind = {"kind": f"{__name__}:NextView", "samples": 100}
    return make_run(
        tmp_path_factory.mktemp("own"),
        environments={"rooms": ROOMS | {"image": {"size": 32}}},
        splits={"train": 1, "validation": 0, "test": 0},
        agent="random",
        curriculum={"rounds": 1, "episodes": 24, "horizon": 10},
        datasets=[kind | {"name": name, "distractors": name} for name in ("anywhere", "alike")],
    )


def card_of(run):
    return Path(run.url, "README.md").read_text()


def test_the_colour_shortcut_in_a_users_kind_is_flagged_without_importing_it(own, tmp_path):
    done = cli("audit", own.url, "--json", PYTHONVERBOSE="1")
    assert done.returncode == 1
    assert "import 'worldloom.cli'" in done.stderr and "import 'tests" not in done.stderr
    found = json.loads(done.stdout)
    alike, anywhere = found["datasets"]
    assert (found["flagged"], alike["verdict"], anywhere["verdict"]) == (True, "passed", "flagged")
    [flag] = (flag for flag in anywhere["flags"] if "colours nearest to image 1" in flag)
    assert flag in card_of(own)
    assert flag in report_of(tmp_path, own)["audits"][1]["flags"]
    assert anywhere["contents"]["measures"]["void"]["count"] == anywhere["samples"]


def test_a_dataset_that_passes_exits_with_0(own):
    done = cli("audit", own.url, "--dataset", "alike")
    assert done.returncode == 0, done.stderr
    assert "alike: passed" in done.stdout and "anywhere" not in done.stdout


def test_an_audit_is_stored_once_and_holds_until_its_dataset_grows(tmp_path):
    run = make_run(tmp_path, curriculum={"rounds": 1, "episodes": 16}, **SMALL)
    assert "Not audited" in card_of(run)
    assert pipeline.audit(run) == pipeline.audit(run)
    log = Log.open(run.url)
    assert (len(log.manifests), log.digest) == (len(run.log.manifests) + 1, run.digest)
    assert "`view_distance`: **too small**" in card_of(run) and "is complete" in card_of(run)
    run = make_run(tmp_path, curriculum={"rounds": 2, "episodes": 16}, **SMALL)
    assert "Not audited" in card_of(run) and "too small" not in card_of(run)
    assert report_of(tmp_path, run)["audits"][0]["samples"] == run.table("samples").count_rows()
    assert pipeline.verify(run, engine="tests.runs:InProcess").verified


def test_a_read_only_run_of_the_first_release_is_audited(tmp_path, monkeypatch, caplog):
    def refuse(path, data):  # file modes do not bind root
        raise OSError(errno.EROFS, "Read-only file system")

    run = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "run")
    monkeypatch.setattr(files, "_staged", refuse)
    found = pipeline.audit(run)
    assert "is not stored" in caplog.text
    assert len(found.datasets) == 4 and not found.flagged
    for dataset in found.datasets:
        assert f"answerability not measured for {dataset.samples} samples" in dataset.remarks


def test_a_run_in_a_bucket_is_audited(bucket):
    run = f"{bucket}/run"
    files.Store(run).filesystem.put(f"{ROOT}/tests/stored/format-1/", run, recursive=True)
    found = pipeline.audit(run)
    assert found.datasets == list(audits.stored_audits(Log.open(run)).values()) != []


def test_duplicates_masks_and_measures_are_counted(tmp_path):
    rows = rows_of(planted.dialogue, 101)
    for number, row in enumerate(rows):
        row["measures"] = {"overlap": number / 100}
    rows[0] = rows[0] | {"answer": "the exit"}
    shards = store(tmp_path, rows + rows[50:51] * 2)
    shards += store(tmp_path, [rows[50], *rows_of(planted.dialogue, 9, seed=1)], split="test")
    audit = audits.audit_dataset("mine", shards)
    contents = audit.contents
    assert (contents.read, contents.duplicates, contents.across_splits) == (113, 3, 1)
    assert (contents.replies, contents.masked_replies, contents.copied_answers) == (452, 113, 1)
    overlap = contents.measures["overlap"]
    assert (overlap.min, overlap.median, overlap.max, contents.not_measured) == (0, 0.5, 1, 9)
    assert audit.slices[0].questions == 2 * 110
    assert audit.flags == ["1 of 10 held-out prompts are in another split too"]


def test_of_a_large_dataset_only_a_seeded_sample_is_read(tmp_path):
    add_samples(tmp_path, [30] * 100)
    shards = Log.open(str(tmp_path)).shards("samples")
    audit = audits.audit_dataset("views", shards, most=80)
    assert (audit.samples, audit.contents.read, audit.slices) == (3000, 300, [])
    shards = store(tmp_path, rows_of(planted.text_choice, 300))
    audit = audits.audit_dataset("mine", shards, most=80)
    assert audit.slices[0].questions == 80
    assert audit == audits.audit_dataset("mine", shards, most=80)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"dataset": "alik"}, "no dataset 'alik'.*alike"), ({"samples": 0}, "--samples")],
)
def test_bad_arguments_are_refused(own, keys, message):
    with pytest.raises(InputError, match=message):
        pipeline.audit(own, **keys)


def test_a_run_without_samples_is_refused(tmp_path):
    with pytest.raises(InputError, match="no samples"):
        pipeline.audit(make_run(tmp_path, until="generate", **SMALL))
