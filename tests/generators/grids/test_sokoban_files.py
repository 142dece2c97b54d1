import codecs
import json

import pytest

from tests.needs import shared
from tests.runs import make_run, rows
from worldloom.core.errors import InputError
from worldloom.generators.sokoban.files import read_levels

COLLECTION = """\
# A comment, with a rule under it
#########

Title: Ragged
  ####
###  #
#@$ .#
#  ###
####
Author: Nobody

; run-length form, with the player on a target
6#|#+$*-#|#4-#|6#
"""


def test_a_collection_is_read_in_any_encoding():
    ragged, packed = read_levels(COLLECTION.encode(), "set.xsb")
    assert ragged.spec == {
        "terrain": ["######", "###__#", "#___O#", "#__###", "######"],
        "level": {"player": [2, 1], "boxes": [[2, 2]]},
    }
    assert packed.spec["terrain"] == ["######", "#O_O_#", "#____#", "######"]
    assert packed.spec["level"] == {"player": [1, 1], "boxes": [[1, 2], [1, 3]]}
    assert (ragged.part, packed.part) == ("1", "2")
    windows = COLLECTION.replace("\n", "\r\n")
    for data in (codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16")):
        assert read_levels(data, "set.xsb") == [ragged, packed]


@pytest.mark.parametrize(
    ("level", "problem"),
    [
        ("#####\n#@x.#\n#####", "line 3: 'x' is not a symbol"),
        ("#####\n# $.#\n#####", "line 2: a level needs one player"),
        ("#####\n#@$.#\n#@###\n#####", "line 4: a level needs one player"),
        ("######\n#@$$.#\n######", "line 2: .* as many boxes as targets, and this has 2 and 1"),
        ("#####\n#@$.#\n## ##", "line 4, column 3: the level's wall is open"),
        ("#######\n#@$.#$#\n#######", r"line 3, column 6: the player cannot reach a \$"),
        ("####\n#@*#\n####", "line 2: this level has no box to push"),
        ("999#|#@$.#|5#", "line 2: this level is larger"),
        ("just words", "it holds no level"),
    ],
)
def test_errors_name_the_file_and_the_line(level, problem):
    with pytest.raises(InputError, match=f"^bad.xsb(, |: ){problem}"):
        read_levels(f"; 7\n{level}\n".encode(), "bad.xsb")


def test_invalid_levels_are_skipped_and_counted_and_the_others_keep_their_numbers(tmp_path):
    good = "#####\n#@$.#\n#####"
    solved, typo = "####\n#@*#\n####", "#####\n#@x.#\n# $ #\n#####"
    tabs, large = "\t#####\n\t#@$.#\n\t#   #\n\t#$. #\n\t#####", "999#|#@$.#|5#"
    levels = [solved, good, typo, tabs, large, solved, good.replace("@$.", ".$@")]
    (tmp_path / "set.xsb").write_text("\n\n".join(levels))
    boxes = {"kind": "sokoban", "scenes": {"path": "set.xsb"}}
    run = make_run(tmp_path, until="generate", environments={"b": boxes}, agent="random")
    assert {scene["name"] for scene in rows(run, "scenes")} == {"set/2", "set/7"}
    assert sorted(run.status()["skipped"]["b"].values()) == [1, 1, 1, 2]


def test_a_level_with_no_solution_is_kept_and_played(tmp_path):
    (tmp_path / "levels").mkdir()
    (tmp_path / "levels" / "stuck.xsb").write_text("#####\n#$@ #\n#  .#\n#####\n")
    (tmp_path / "levels" / "notes.md").write_text("Not a level.")
    boxes = {"kind": "sokoban", "scenes": {"path": "levels"}}
    run = make_run(tmp_path, environments={"b": boxes}, agent="expert", curriculum={"episodes": 2})
    (instance,) = rows(run, "instances")
    assert json.loads(instance["spec"])["solution"] is None
    assert {episode["stop_reason"] for episode in rows(run, "episodes")} == {"horizon"}


def test_boxoban_loads_and_is_solved(tmp_path):
    published = shared("data/boxoban/unfiltered_test_000.txt").read_bytes()
    assert [level.part for level in read_levels(published, "")] == [str(n) for n in range(1000)]
    (tmp_path / "some.txt").write_bytes(published.partition(b"; 6\n")[0])
    run = make_run(
        tmp_path,
        environments={"b": {"kind": "sokoban", "scenes": {"path": "some.txt"}}},
        splits={"train": 1},
        agent="expert",
        curriculum={"episodes": 6, "horizon": 40},
    )
    assert {scene["name"] for scene in rows(run, "scenes")} == {f"some/{n}" for n in range(6)}
    assert [episode["success"] for episode in rows(run, "episodes")] == [True] * 6
    boards = [json.loads(node["state"])["board"] for node in rows(run, "nodes")]
    assert set("".join(boards)) == set("#_OX√PS\n")
