import base64
import json

import pyarrow.parquet as pq
import pytest

import worldloom
from tests.needs import library
from tests.pipeline.exports.awkward import (
    CALLING,
    CALLING_COLUMNS,
    EXPORTED,
    RECOVERY,
    RECOVERY_MASK,
    STORED,
    run_of,
    turns_of,
    width_of,
    with_recipe,
)
from tests.storage.loader.made_runs import add_samples
from worldloom import CorruptRunError, InputError
from worldloom.pipeline import export


def test_jsonl_loads_with_every_column(awkward, tmp_path):
    export(awkward, "jsonl", tmp_path / "out")
    rows = library("datasets").load_dataset(
        "json", data_files=str(tmp_path / "out/train/*.jsonl"), cache_dir=str(tmp_path / "cache")
    )["train"]

    def width(url):
        header, data = url.split(",")
        found = width_of(base64.b64decode(data))
        assert header == f"data:image/{'png' if found % 56 else 'jpeg'};base64"
        return found

    found = {r["id"]: (turns_of(r["messages"]), list(map(width, r["images"]))) for r in rows}
    assert found == EXPORTED
    assert rows.column_names == awkward.table("samples").schema.names


def test_webdataset_reads_and_decodes_each_sample(awkward, tmp_path):
    *files, _card = export(awkward, "webdataset", tmp_path, file_bytes=1)["files"]
    assert len(files) == len(STORED)
    tars = [str(tmp_path / name) for name in files]
    found = {
        sample["__key__"]: (
            turns_of(sample["json"]["messages"]),
            [sample[key].width for key in sample["json"]["images"]],
        )
        for sample in library("webdataset").WebDataset(tars, shardshuffle=False).decode("pil")
    }
    assert found == EXPORTED


@pytest.mark.parametrize("format", ["llamafactory", "verl-sft"])
def test_conversations_are_kept_whole_with_a_list_of_images(awkward, tmp_path, format):
    export(awkward, format, tmp_path)
    found = {
        row["id"]: (turns_of(row["messages"]), [width_of(i["bytes"]) for i in row["images"]])
        for row in pq.read_table(tmp_path / "train").to_pylist()
    }
    assert found == EXPORTED


def test_trl_gets_a_row_for_each_reply_with_the_images_shown_so_far(awkward, tmp_path):
    export(awkward, "trl", tmp_path / "out", split=["train", "validation"])
    loaded = library("datasets").load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path))
    assert list(loaded["validation"]["id"]) == ["held-out"]

    def joined(messages):
        return [
            (m["role"], "".join(p["text"] or "<image>" for p in m["content"])) for m in messages
        ]

    found = {}
    for row in loaded["train"]:
        turns, widths = EXPORTED[row["id"]]
        assert joined(row["prompt"] + row["completion"]) == turns[: len(row["prompt"]) + 1]
        assert [image.width for image in row["images"]] == widths[: len(row["images"])]
        found.setdefault(row["id"], []).append(len(row["images"]))
    assert found == {"none": [0], "one": [1], "three": [2, 3], "stray": [1, 2]}


@pytest.mark.parametrize(("format", "column"), [("trl", "completion"), ("verl-sft", "messages")])
def test_text_alone_is_exported_for_text_models(tmp_path, format, column):
    export(run_of(tmp_path / "run", {"none": STORED["none"]}), format, tmp_path / "out")
    [row] = pq.read_table(tmp_path / "out/train").to_pylist()
    assert "images" not in row
    assert row[column][-1] == {"role": "assistant", "content": "four"}


@pytest.mark.parametrize(
    "roles", ["user", "system", "user user assistant assistant", "assistant user"]
)
def test_what_llamafactory_would_skip_is_refused(tmp_path, roles):
    run = run_of(tmp_path / "run", {"odd": ([(role, "…") for role in roles.split()], [])})
    with pytest.raises(InputError, match=r"sample odd .* leave 'awkward' out"):
        export(run, "llamafactory", tmp_path / "out")


def test_an_image_with_no_mark_is_an_error(tmp_path):
    run = run_of(tmp_path / "run", {"lost": (STORED["none"][0], [56])})
    with pytest.raises(CorruptRunError, match="sample lost has more images than"):
        export(run, "jsonl", tmp_path / "out")


def test_a_sample_with_images_comes_first_however_rare(tmp_path):
    samples = {f"text-{n}": STORED["none"] for n in range(300)} | {"one": STORED["one"]}
    export(run_of(tmp_path / "run", samples), "llamafactory", tmp_path / "out")
    ids = pq.read_table(tmp_path / "out/train")["id"].to_pylist()
    assert (ids[0], sorted(ids)) == ("one", sorted(samples))


def test_row_groups_and_files_are_capped_by_bytes(tmp_path):
    ids = add_samples(tmp_path / "run", [15, 15], image_bytes=1 << 20)
    run = with_recipe(tmp_path / "run")
    *files, _card = export(run, "verl-sft", tmp_path / "out", file_bytes=12 << 20)["files"]
    footers = [pq.read_metadata(tmp_path / "out" / name) for name in files]
    groups = [[f.row_group(n).num_rows for n in range(f.num_row_groups)] for f in footers]
    assert groups == [[7, 7], [7, 7], [2]]
    assert sorted(pq.read_table(tmp_path / "out/train")["id"].to_pylist()) == sorted(ids)


def test_the_order_is_mixed_and_set_by_the_seed(tmp_path):
    ids = [id for name in "ab" for id in add_samples(tmp_path / "run", [100] * 5, name)]
    run, out = with_recipe(tmp_path / "run"), tmp_path / "out"

    def order(seed):
        name, _card = export(run, "jsonl", out, seed=seed, overwrite=True)["files"]
        return [json.loads(line)["id"] for line in (out / name).read_text().splitlines()]

    first = order(seed=1)
    assert sorted(first) == sorted(ids)
    assert order(seed=1) == first != order(seed=2)
    shards = [id.rpartition("/")[0] for id in first]
    # A true shuffle has about 8 different shards of the 10 in 16 rows.
    variety = [len(set(shards[start : start + 16])) for start in range(0, len(shards) - 16, 16)]
    assert sum(variety) / len(variety) > 7


def test_turns_that_are_only_context_are_no_completions(tmp_path):
    run = run_of(tmp_path / "run", {"three": STORED["three"]}, loss_from=4)
    export(run, "trl", tmp_path / "sft")
    [row] = pq.read_table(tmp_path / "sft/train").to_pylist()
    assert len(row["prompt"]) == 4 and row["completion"][0]["content"][0]["text"] == "submit"


@pytest.mark.parametrize("format", ["llamafactory", "verl-sft"])
def test_for_trainers_with_no_mask_a_reply_that_is_context_is_quoted(tmp_path, format):
    export(
        run_of(tmp_path / "run", {"r": RECOVERY}, loss_mask=RECOVERY_MASK), format, tmp_path / "o"
    )
    [row] = pq.read_table(tmp_path / "o/train").to_pylist()
    quoted = ("user", "Now: <image>\n\nYou replied:\nblunder\n\nThen: <image>")
    assert turns_of(row["messages"]) == [*RECOVERY[0][:3], quoted, ("assistant", "undo")]
    assert [width_of(image["bytes"]) for image in row["images"]] == [56, 84, 112]


@pytest.mark.parametrize(
    ("stored", "mask"),
    [
        ({}, [True] * 4),
        ({"loss_from": 5}, [False, False, True, True]),
        ({"loss_mask": RECOVERY_MASK}, RECOVERY_MASK),
        ({"loss_mask": RECOVERY_MASK, "loss_from": 3}, [False, False, True, False]),
    ],
)
def test_the_loader_and_plain_formats_give_a_ready_mask(tmp_path, stored, mask):
    run = run_of(tmp_path / "run", {"a": RECOVERY, "b": RECOVERY}, **stored)
    assert list(worldloom.Loader(run.url, 2, columns=["loss_mask"])) == [[{"loss_mask": mask}] * 2]
    name, _card = export(run, "jsonl", tmp_path / "out")["files"]
    lines = (tmp_path / "out" / name).read_text().splitlines()
    assert [json.loads(line)["loss_mask"] for line in lines] == [mask] * 2


def test_llamafactory_gets_function_calls_and_one_result_for_each_turn(tmp_path):
    run = run_of(tmp_path / "run", {"c": CALLING}, **CALLING_COLUMNS)
    export(run, "llamafactory-turns", tmp_path / "out")
    first, last = pq.read_table(tmp_path / "out/train").to_pylist()
    assert [m["role"] for m in last["messages"][2:]] == [
        *["function_call", "tool"] * 2,
        "function_call",
    ]
    assert [call["name"] for call in json.loads(first["messages"][-1]["content"])] == [
        "plot",
        "add",
    ]
    assert (len(first["images"]), len(last["images"]), last["tools"]) == (
        0,
        1,
        CALLING_COLUMNS["tools"],
    )
