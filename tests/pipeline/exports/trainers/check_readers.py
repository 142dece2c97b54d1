"""`make test-exports`: each trainer's own reader, in its own environment, on its export."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.needs import tool
from tests.pipeline.exports.awkward import (
    CALLING,
    CALLING_COLUMNS,
    EXPORTED,
    FIRST_CALLS,
    LAST_CALL,
    RECOVERY,
    RECOVERY_MASK,
    STORED,
    run_of,
)
from tests.runs import environment
from worldloom.pipeline import export


def read_with(trainer, export, *options):
    """The text that each row puts a loss on, and the widths of its images."""
    script, found = Path(__file__).with_name(f"read_{trainer}.py"), export.with_name("found.json")
    command = [tool(trainer) / "bin/python", script, export, tool("smolvlm"), found, *options]
    caches = environment(HF_HOME=str(export.with_name("cache")), OMP_NUM_THREADS="1")
    subprocess.run(command, env=caches, check=True)
    return sorted(("".join(text.split()), widths) for text, widths in json.loads(found.read_text()))


def expected(samples):
    return sorted(
        ("".join(text for role, text in turns if role == "assistant").replace(" ", ""), widths)
        for turns, widths in samples.values()
    )


def test_llamafactory_keeps_every_row(awkward, tmp_path):
    export(awkward, "llamafactory", tmp_path / "sft", file_bytes=1)
    assert read_with("llamafactory", tmp_path / "sft") == expected(EXPORTED)


def test_llamafactory_reads_images_that_are_rare(tmp_path):
    samples = {f"text-{n}": STORED["none"] for n in range(3000)} | {"one": STORED["one"]}
    export(run_of(tmp_path / "run", samples), "llamafactory", tmp_path / "sft")
    assert read_with("llamafactory", tmp_path / "sft") == expected(samples)


def test_verl_keeps_every_row(awkward, tmp_path):
    export(awkward, "verl-sft", tmp_path / "sft", file_bytes=1)
    assert read_with("verl", tmp_path / "sft") == expected(EXPORTED)


def test_verl_reads_text_with_a_tokenizer_alone(tmp_path):
    samples = {"none": STORED["none"]}
    export(run_of(tmp_path / "run", samples), "verl-sft", tmp_path / "sft")
    assert read_with("verl", tmp_path / "sft", "--no-processor") == expected(samples)


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    samples = {"recovery": RECOVERY, "cloned": STORED["three"], "calling": CALLING}
    columns = {"recovery": {"loss_mask": RECOVERY_MASK}, "cloned": {"loss_from": 4}}
    return run_of(
        tmp_path_factory.mktemp("masked"), samples, columns | {"calling": CALLING_COLUMNS}
    )


def learnt(*rows):
    return sorted(("".join(text.split()), widths) for text, widths in rows)


@pytest.mark.parametrize(("trainer", "format"), [("llamafactory",) * 2, ("verl", "verl-sft")])
def test_by_default_only_targets_are_learnt(masked, tmp_path, trainer, format):
    export(masked, format, tmp_path / "sft")
    assert read_with(trainer, tmp_path / "sft") == learnt(
        ("left undo", [56, 84, 112]), ("submit", [84, 112, 140]), (FIRST_CALLS + LAST_CALL, [56])
    )


def test_llamafactory_learns_each_target_once_under_mask_history(masked, tmp_path):
    export(masked, "llamafactory-turns", tmp_path / "sft")
    assert read_with("llamafactory", tmp_path / "sft", "--mask-history") == learnt(
        ("left", [56]),
        ("undo", [56, 84, 112]),
        ("submit", [84, 112, 140]),
        (FIRST_CALLS, []),
        (LAST_CALL, [56]),
    )
