import io
import shutil
import tracemalloc

import pytest

from tests.pipeline.importing.logs import (
    SAMPLE,
    conversation,
    imported,
    trainer_row,
    write_lines,
    write_trainer_log,
)
from tests.runs import LAKES, cli, make_run
from worldloom.core.errors import InputError
from worldloom.core.util import text
from worldloom.pipeline.importing.log_index import find_logs, index_logs
from worldloom.pipeline.work.runner import Progress


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_the_summary_says_what_was_dropped_and_what_to_do_next(tmp_path):
    write_trainer_log(tmp_path / "logs", trainer_row(conversation(("move_up", "look_up"))))
    done = cli("import", "logs", "--output", "run", "--workers", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for words in ("1 logged turns that do not replay (1 wrong_state)", "--set", "from: [run]"):
        assert words in done.stdout


def test_the_same_import_changes_nothing_and_another_is_refused(tmp_path):
    run = imported(SAMPLE, tmp_path / "run")
    before = files_of(tmp_path / "run")
    assert imported(SAMPLE / "1.jsonl", tmp_path / "run").digest == run.digest
    other = write_trainer_log(tmp_path / "logs", trainer_row(conversation("move_up")))
    with pytest.raises(InputError, match="an import of other logs"):
        imported(other, tmp_path / "run")
    with pytest.raises(InputError, match="other settings"):
        imported(SAMPLE, tmp_path / "run", "step=0.25")
    assert files_of(tmp_path / "run") == before


def test_an_import_never_joins_a_recipes_run(tmp_path):
    run = make_run(tmp_path, until="generate", environments={"lakes": LAKES})
    with pytest.raises(InputError, match="a run that was not imported"):
        imported(SAMPLE, run.url)


def test_encodings_line_ends_and_locations_do_not_change_the_run(tmp_path):
    lines = (SAMPLE / "1.jsonl").read_text(encoding="utf-8").replace("\n", "\r\n")
    digests = {imported(SAMPLE, tmp_path / "plain").digest}
    for encoding in ("utf-8-sig", "utf-16"):
        copy = shutil.copytree(SAMPLE, tmp_path / encoding)
        (copy / "1.jsonl").write_bytes(lines.encode(encoding))
        digests.add(imported(copy, tmp_path / f"{encoding}-run").digest)
    assert len(digests) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_lines_are_whole_wherever_a_chunk_ends(monkeypatch, encoding):
    data = "one line\r\n\r\né😀\rlast".encode(encoding)
    for size in range(8, len(data) + 1):
        monkeypatch.setattr(text, "_CHUNK_BYTES", size)
        assert list(text.decode_lines(io.BytesIO(data), "x")) == ["one line", "", "é😀", "last"]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (b'{"input": "<|im_st', "line 4: this is not JSON"),
        (b"[1]\n", "line 4: each line should be one whole JSON object"),
        (b'{"input": "", "output": 3}\n', "line 4: output: should be a valid string"),
        (b'{"input": "caf\xe9"}\n', "line 4: this is not UTF-8 text"),
    ],
)
def test_a_damaged_log_is_named_before_anything_is_written(tmp_path, ending, message):
    (tmp_path / "1.jsonl").write_bytes((SAMPLE / "1.jsonl").read_bytes() + ending)
    with pytest.raises(InputError, match=f"1.jsonl, {message}"):
        imported(tmp_path / "1.jsonl", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        (["stepp=1"], {}, "--set stepp: stepp: unknown key; did you mean 'step'"),
        (["splits.test=[scene0001_00]"], {}, "no scene 'scene0001_00'; did you mean"),
        ([], {"format": "vagen"}, "there is no format 'vagen'"),
        ([], {"format": "episodes"}, "line 1: input: unknown key"),
        ([], {"name": "a/b"}, "--name: may hold only"),
        ([], {"scenes": str(SAMPLE)}, "--scenes: found no scene"),
    ],
)
def test_bad_options_are_explained(tmp_path, settings, options, message):
    with pytest.raises(InputError, match=message):
        imported(SAMPLE, tmp_path / "run", *settings, **options)


def test_reading_holds_far_less_than_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_BYTES", 1 << 16)
    episode = [*conversation("move_up"), ("assistant", "thought " * 5000)]
    log = write_lines(tmp_path / "5.jsonl", [trainer_row(episode, score=n) for n in range(200)])
    logs = find_logs([str(log)], None)
    tracemalloc.start()
    found = index_logs(logs, tmp_path / "spool", Progress())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.episodes == 200
    assert peak < log.stat().st_size / 4
