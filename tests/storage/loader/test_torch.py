import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from itertools import islice

import pytest

from tests.needs import ROOT, library
from tests.storage.loader.made_runs import (
    add_samples,
    flat,
    global_batches,
    ids_of,
    ranks_of,
)
from worldloom.core.errors import InputError
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log

pytestmark = [
    pytest.mark.usefixtures("small_groups"),
    pytest.mark.filterwarnings(
        "ignore:This DataLoader will create", "ignore:.*fork:DeprecationWarning"
    ),
]


def data_loader(loader, workers, **options):
    options |= {"timeout": 120} if workers else {}
    return library("torch.utils.data").DataLoader(loader, None, num_workers=workers, **options)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.slow
def test_workers_read_s3_after_their_parent_has(bucket, method):
    add_samples(bucket, [1, 7, 23])
    expected = list(Loader(bucket, 4))
    loader = Loader(bucket, 4)
    assert list(loader.track(data_loader(loader, 2, multiprocessing_context=method))) == expected
    assert loader.epoch == 1
    assert list(Loader(bucket, 4)) == expected


def test_prefetched_batches_are_not_lost_when_ranks_and_workers_change(tmp_path):
    add_samples(tmp_path, [60, 41])
    expected = list(Loader(tmp_path, 6, drop_last=False))
    state, seen = None, []
    for world_size, workers, steps in [(2, 3, 4), (3, 0, 3), (1, 2, 5), (2, 1, None)]:
        ranks = ranks_of(tmp_path, 6, world_size, state, drop_last=False)
        seen += global_batches(islice(r.track(data_loader(r, workers)), steps) for r in ranks)
        state = ranks[0].state_dict()
    assert seen == expected


def test_persistent_workers_keep_up_with_breaks_epochs_and_new_data(tmp_path):
    add_samples(tmp_path, [24])
    loader, alone = Loader(tmp_path, 4, follow=True), Loader(tmp_path, 4, follow=True)
    workers = data_loader(loader, 2, persistent_workers=True)
    assert list(islice(loader.track(workers), 3)) + list(loader.track(workers)) == list(alone)
    add_samples(tmp_path, [16], round=2)
    second = list(alone)
    assert list(loader.track(workers)) == second
    assert len(second) == 10


def test_an_untracked_data_loader_reads_but_gives_no_wrong_state(tmp_path):
    add_samples(tmp_path, [24])
    loader, alone = Loader(tmp_path, 4), Loader(tmp_path, 4)
    workers = data_loader(loader, 2, persistent_workers=True)
    for epoch in range(2):
        loader.set_epoch(epoch)
        assert list(workers) == list(alone)
    with pytest.raises(InputError, match=r"loader\.track"):
        loader.state_dict()
    with pytest.raises(InputError, match="batch_size=None"):
        loader.track(library("torch.utils.data").DataLoader(loader))


def test_workers_download_each_row_group_once_between_them(bucket, downloaded):
    add_samples(bucket, [12] * 40, image_bytes=5000)
    loader = Loader(bucket, 4)
    assert len(flat(data_loader(loader, 3, multiprocessing_context="fork"))) == 480
    shards = Log.open(bucket).shards("samples")
    footers = sum(shard.footer_bytes for shard in shards)  # which each worker may need
    groups = sum(shard.bytes for shard in shards) - footers
    assert 0 < downloaded() <= groups + 3 * footers < 2 * groups + footers


def test_a_rank_that_comes_late_reads_what_the_first_one_saw(tmp_path, monkeypatch):
    dist = library("torch.distributed")
    add_samples(tmp_path / "run", [8])
    dist.init_process_group("gloo", f"file://{tmp_path}/meeting", rank=0, world_size=1)
    try:
        loaders = []
        for rank in range(2):
            monkeypatch.setattr("worldloom.storage.loader.ranks._agreements", Counter())
            loaders.append(Loader(tmp_path / "run", 4, rank=rank, world_size=2, follow=True))
            add_samples(tmp_path / "run", [4], round=2 + rank)
        assert len(global_batches(loaders)) == 2
        assert len(list(loaders[0])) == 4
        add_samples(tmp_path / "run", [4], round=4)
        assert len(list(loaders[1])) == 4
    finally:
        dist.destroy_process_group()


@contextmanager
def job(world_size, *arguments):
    command = [sys.executable, "-m", "tests.storage.loader.gloo_rank", *map(str, arguments)]
    ranks = [
        subprocess.Popen(
            command,
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": str(world_size)},
            cwd=ROOT,
            stdout=subprocess.PIPE,
        )
        for rank in range(world_size)
    ]
    try:
        yield ranks
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()


@pytest.mark.slow
def test_gloo_ranks_are_killed_and_resume_on_another_world_size(bucket, tmp_path):
    library("torch")
    from tests.storage.loader.gloo_rank import BATCH, OPTIONS

    add_samples(bucket, [1, 7, 23], "a")
    add_samples(bucket, [50], "b")
    unbroken = Loader(bucket, BATCH, **OPTIONS)
    expected = ids_of(unbroken)
    with job(3, bucket, tmp_path, 5) as ranks:
        assert ranks[0].stdout.readline() == b"waiting\n"
    add_samples(bucket, [9], "a", round=2)  # which joins only with the next epoch
    expected += ids_of(unbroken)
    with job(2, bucket, tmp_path) as ranks:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    journal = (tmp_path / "journal").read_text().splitlines()
    assert [json.loads(line)["ids"] for line in journal] == expected
