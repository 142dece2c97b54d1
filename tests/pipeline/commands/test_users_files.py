"""No command replaces or deletes a file that Worldloom did not write."""

import uuid
from pathlib import Path

import pytest

from tests.runs import LAKES, make_run
from tests.weights import WEIGHTS, pack
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.commands.clean import clean
from worldloom.report import write_report
from worldloom.storage.checkpoints import save_checkpoint
from worldloom.storage.files import Store

WORK = {
    "environments": {"lakes": LAKES | {"scenes": {"procedural": 1}}},
    "curriculum": {"episodes": 4},
}
TRAINED = WORK | {"train": {"kind": "command", "run": WEIGHTS}}
HEX = uuid.UUID(int=0xABC).hex
LOOK_ALIKES = [
    "checkpoints/round-1-20261231/model.safetensors",
    "checkpoints/round-2-0123456789ab/.uncommitted",
    f"data/steps/{HEX}.parquet",
    f"data/steps/.{HEX}.part",
    f".{HEX}.part",
    f"mail/{HEX}/1",
    f"mail/{HEX}/open",
    f"present/{HEX}.json",
    "present/slides.json",
    "tasks/0001-explore-2026/notes.json",
    f"tasks/0001-explore-{HEX[:20]}/notes.json",
    f"tasks/0009-explore-{HEX[:20]}/notes.json",
    f"tasks/0001-train-{HEX[:20]}/state.latest",
    f"tasks/0001-train-{HEX[:20]}/state/output/model.safetensors",
    "files/samples.csv",
    "README.md",
    "contact-sheet.jpg",
]


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    root = request.getfixturevalue("bucket") if request.param == "s3" else tmp_path
    return Store(f"{root}/run")


def contents(store):
    return {name: store.read(name) for name in store.names()}


@pytest.mark.parametrize("data", [b'{"mine": 1}', b""])
def test_files_with_names_like_worldlooms_outlast_run_and_clean(store, tmp_path, data):
    for name in LOOK_ALIKES:
        store.put(name, data)
    make_run(tmp_path, **TRAINED, output=store.url)
    beside = [f"{name.rpartition('/')[0]}/notes.json" for name in store.names() if "/" in name]
    for name in beside:
        store.put(name, data)
    cleaning = clean(store.url)
    assert cleaning.removed and LOOK_ALIKES[0] in [file.name for file in cleaning.unproven]
    mine = dict.fromkeys([*LOOK_ALIKES, *beside], data)
    assert mine.items() <= contents(store).items()


def test_of_an_upload_that_was_never_committed_only_its_own_files_go(store, tmp_path):
    committed = make_run(tmp_path, **TRAINED, output=store.url).log.checkpoint()
    (tmp_path / "made").mkdir()
    for name in "a.safetensors", "b.safetensors":
        (tmp_path / "made" / name).write_bytes(pack(name))
    lost = save_checkpoint(store.url, tmp_path / "made", 1, "a test")
    store.delete(f"{lost.path}/b.safetensors")
    store.put(f"{lost.path}/notes.txt", b"mine")
    clean(store.url)
    kept = {f"{lost.path}/notes.txt", f"{committed.path}/model.safetensors"}
    assert set(store.names("checkpoints")) == kept


def test_links_lead_no_deletion_out_of_a_run(tmp_path):
    (base := tmp_path / "base").mkdir()
    (base / "weights.bin").write_text("mine")
    train = {"kind": "command", "run": f"ln -s {base} {{output}}/base; {WEIGHTS}"}
    run = Path(make_run(tmp_path, **WORK, train=train).url)
    (run / "data/drafts").rename(tmp_path / "shared")
    (run / "data/drafts").symlink_to(tmp_path / "shared")
    clean(str(run))
    assert (base / "weights.bin").exists() and list((tmp_path / "shared").iterdir())


def test_discarding_a_checkpoint_keeps_what_the_user_added_to_it(tmp_path):
    keys = TRAINED | {"train": TRAINED["train"] | {"keep_checkpoints": 2}}
    first = Path(make_run(tmp_path, **keys).log.checkpoint().url)
    (first / "model.gguf").write_text("converted")
    make_run(tmp_path, **keys | {"curriculum": {"episodes": 4, "rounds": 3}})
    assert {path.name for path in first.iterdir()} == {"DISCARDED", "model.gguf"}


@pytest.mark.parametrize("data", [b'{"experiment": "mine"}', b'{"format_version": 1}', b""])
def test_a_folder_with_another_run_json_is_refused(tmp_path, data):
    store = Store(str(tmp_path / "run"))
    store.put("run.json", data)
    with pytest.raises(WorldloomError, match="choose another folder"):
        make_run(tmp_path, **WORK, output=store.url)
    assert contents(store) == {"run.json": data}


def test_a_report_replaces_only_a_report(store, tmp_path):
    make_run(tmp_path, **WORK, output=store.url)
    mine = {"report.html": b"<!doctype html>\n<title>Mine</title>", "empty.html": b""}
    for name, data in mine.items():
        store.put(name, data)
    before = contents(store)
    for name in *mine, "run.json", "README.md", "manifests/000001.json", "manifests/000099.json":
        with pytest.raises(InputError, match=r"is not a Worldloom report|is inside the run"):
            write_report(store.url, store.locate(name))
    with pytest.raises(InputError, match="is not a Worldloom report"):
        write_report(store.url, f"{store.url}/")
    assert contents(store) == before
    write_report(store.url, store.locate("new.html"))
    whole = store.read("new.html")
    write_report(store.url, store.locate("new.html"), round=1)
    assert store.read("new.html") != whole
