"""An unsupported file or item is skipped, counted and named, for any kind of environment."""

import pytest

from tests.plugins import Corridor
from tests.runs import make_run, rows
from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError, import_extra
from worldloom.core.seeds import seeded
from worldloom.pipeline.stored.skipped import skipped_items
from worldloom.storage.inputs import files_among


class Listed(Corridor):
    """Each line of a file is the seed of a scene."""

    def find_inputs(self, matches):
        return files_among(matches, [".txt"])

    def read_scenes(self, files):
        text = files.read(files.name).decode()
        if text == "library":
            import_extra("no_such_library", "extra")
        if text == "companion":
            try:
                text = files.read("more.seeds").decode()
            except FileNotFoundError as error:
                raise InputError(f"{files.name}: more.seeds is missing") from error
        for number, line in enumerate(text.split(), start=1):
            if line == "broken":
                raise InputError(f"{files.name}, line {number}: it is broken")
            if line.isdigit():
                yield SceneDraft(self.draw_scene(seeded(line)).spec, line, str(number))
            else:
                files.skip("it is no number", f"line {number}")


def run_with(folder, splits=None, **texts):
    (folder / "in").mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"in/{name}.txt").write_text(text)
    listed = {"kind": f"{__name__}:Listed", "scenes": {"path": "in/*.txt"}}
    keys = {"environments": {"it": listed}, "agent": "random", "splits": splits or {"train": 1}}
    return make_run(folder, until="generate", **keys)


def names(run):
    return sorted(row["name"] for row in rows(run, "scenes"))


def test_files_and_items_are_skipped_counted_and_named(tmp_path):
    run = run_with(tmp_path, {"test": ["b"]}, a="1 x 2", b="3 broken", c="broken")
    assert names(run) == ["a/1", "a/3"]
    assert run.status()["skipped"] == {"it": {"it is no number": 1, "it is broken": 2}}
    assert skipped_items(run.log.inputs.values()) == {
        "it": {"it is no number": ["a, line 2"], "it is broken": ["b, line 2", "c, line 1"]}
    }
    assert run_with(tmp_path, {"test": ["b"]}).log.checksum == run.log.checksum


def test_with_nothing_usable_every_reason_is_named_and_a_fix_is_taken_up(tmp_path):
    with pytest.raises(InputError) as raised:
        run_with(tmp_path, a="x", b="broken", c="")
    assert str(raised.value).splitlines() == [
        "no scene of 'it' can be used:",
        f"  {tmp_path}/in/a.txt, line 1: it is no number",
        f"  {tmp_path}/in/b.txt, line 1: it is broken",
        f"  {tmp_path}/in/c.txt: it holds no scene",
    ]
    assert names(run_with(tmp_path, b="1")) == ["b/1"]


def test_a_skipped_file_may_be_fixed_completed_or_removed(tmp_path):
    run_with(tmp_path, a="1", b="broken", c="companion", d="broken")
    (tmp_path / "in/more.seeds").write_text("3")
    (tmp_path / "in/d.txt").unlink()
    run = run_with(tmp_path, b="2")
    assert names(run) == ["a/1", "b/1", "c/1"]
    assert run.status()["skipped"] == {"it": {"it is broken": 1}}


def test_a_missing_library_skips_nothing(tmp_path):
    with pytest.raises(InputError, match="this needs no_such_library"):
        run_with(tmp_path, a="1", b="library")
