import multiprocessing
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest

from tests.storage.loader.made_runs import add_samples, add_walks, flat, ranks_of
from worldloom.core.errors import CorruptRunError
from worldloom.core.seeds import content_hash
from worldloom.storage.files import Store
from worldloom.storage.loader import Loader
from worldloom.storage.loader.cache import DiskCache
from worldloom.storage.log import Log


def size_of(run, *tables):
    return sum(shard.bytes for table in tables for shard in Log.open(str(run)).shards(table))


def cached(folder):
    return list(Path(folder, "worldloom-parts").iterdir())


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    """Rows and row groups of the usual size, in fewer shards than there are ranks."""
    run = tmp_path_factory.mktemp("large")
    add_samples(run, [700, 500, 400], image_bytes=40_000)
    return run


@pytest.mark.parametrize("world_size", [1, 3, 8])
def test_a_rank_downloads_little_more_than_its_share(large_run, downloaded, world_size):
    fair = size_of(large_run, "samples") / world_size
    for rank in ranks_of(large_run, 64, world_size):
        list(rank)
        assert 0.9 * fair < downloaded() < 1.5 * fair


def test_resuming_fetches_nothing_of_what_went_before(large_run, downloaded):
    options = {"global_batch_size": 4, "shuffle_window": 4}
    state = Loader(large_run, **options).state_dict() | {"step": 390}
    resumed = Loader(large_run, **options)
    resumed.load_state_dict(state)
    assert len(list(resumed)) == 10
    assert downloaded() < size_of(large_run, "samples") / 6


def test_a_rank_fetches_the_frames_of_its_own_scenes_once(bucket, downloaded, small_groups):
    add_walks(bucket, [f"hall{number}" for number in range(8)], round=1, episodes=40)
    fair = size_of(bucket, "episodes", "steps", "frames", "frame_index") / 2
    downloaded()
    for rank in ranks_of(bucket, 4, 2, table="episodes"):
        list(rank)
        assert downloaded() < 1.5 * fair


def flip(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize("rows", [2, 30], ids=["one group", "several"])
@pytest.mark.parametrize("place", ["folder", "s3"])
def test_a_damaged_shard_is_an_error_that_names_it(request, tmp_path, small_groups, place, rows):
    run = request.getfixturevalue("bucket") if place == "s3" else str(tmp_path)
    add_samples(run, [rows])
    (shard,), store = Log.open(run).shards("samples"), Store(run)
    assert (shard.group_rows is None) == (rows == 2)
    whole = store.read(shard.path)
    for damaged, complaint in [
        (whole[:-1], "is truncated"),
        (whole[:100], f"is truncated: it has 100 bytes, not {shard.bytes:,}"),
        (b"", "is truncated"),
        (flip(whole, 50), "does not match its checksum"),
        (flip(whole, -50), "does not match its checksum"),
        (None, "is missing"),
    ]:
        store.delete(shard.path) if damaged is None else store.put(shard.path, damaged)
        with pytest.raises(CorruptRunError, match=f"{shard.url} {complaint}"):
            list(Loader(run, 2))


def test_a_restart_of_s3_during_an_epoch_is_survived(minio, bucket, small_groups, downloaded):
    add_samples(bucket, [40, 40])
    options = {"global_batch_size": 4, "prefetch": 1, "shuffle_window": 1}
    expected, batches = list(Loader(bucket, **options)), iter(Loader(bucket, **options))
    start = list(islice(batches, 3))
    with minio.outage():
        downloaded()
        assert start + list(batches) == expected
    assert downloaded() > 0


def test_ranks_share_a_cache_and_a_second_epoch_downloads_nothing(large_run, tmp_path, downloaded):
    ranks = ranks_of(large_run, 8, 2, lanes=1, cache=tmp_path)  # so both need every row group
    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(lambda rank: len(flat(rank)), ranks)) == 1600
    assert 0 < downloaded() <= size_of(large_run, "samples")
    assert len(flat(ranks[0])) == 800
    assert downloaded() == 0


def test_damaged_cache_entries_are_fetched_again(tmp_path, small_groups):
    add_samples(tmp_path / "run", [40])
    expected = list(Loader(tmp_path / "run", 4, cache=tmp_path))
    for number, entry in enumerate(cached(tmp_path)):
        entry.write_bytes(flip(entry.read_bytes(), 20) if number % 2 else b"")
    assert list(Loader(tmp_path / "run", 4, cache=tmp_path)) == expected
    assert all(content_hash(entry.read_bytes()) == entry.name for entry in cached(tmp_path))


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, caplog):
    add_samples(tmp_path, [4])
    assert len(flat(Loader(tmp_path, 2, cache=tmp_path / "run.json" / "cache"))) == 4
    assert "cannot cache in" in caplog.text


def get(cache, number):
    data = random.Random(number).randbytes(10_000)
    assert cache.get(content_hash(data), lambda: data) == data
    return content_hash(data)


def test_the_cache_keeps_what_was_used_last_within_its_limit(tmp_path):
    caches = [DiskCache(tmp_path, 55_000) for _ in range(2)]
    favourite = get(caches[0], -1)
    for number in range(2, 20):
        os.utime(tmp_path / "worldloom-parts" / get(caches[number % 2], number), (number, number))
        assert sum(entry.stat().st_size for entry in cached(tmp_path)) <= 55_000
        os.utime(tmp_path / "worldloom-parts" / favourite, (0, 0))
        get(caches[0], -1)
    assert len(cached(tmp_path)) >= 4


def read_until_killed(run, cache, downloads):
    read_range, started = Store.read_range, iter(range(10**6))

    def dying(*arguments):
        if next(started) == downloads:
            os.kill(os.getpid(), signal.SIGKILL)
        return read_range(*arguments)

    Store.read_range = dying
    list(Loader(run, 64, cache=cache, cache_bytes=20 << 20))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_reader_killed_mid_download_leaves_a_cache_that_works(large_run, tmp_path):
    for downloads in (5, 12, 30):
        arguments = large_run, tmp_path, downloads
        reader = multiprocessing.get_context("fork").Process(
            target=read_until_killed, args=arguments
        )
        reader.start()
        reader.join(60)
        assert reader.exitcode == -signal.SIGKILL
    with ThreadPoolExecutor(2) as pool:
        read = list(
            pool.map(list, ranks_of(large_run, 64, 2, cache=tmp_path, cache_bytes=20 << 20))
        )
    assert read == [list(rank) for rank in ranks_of(large_run, 64, 2)]
    assert 10 << 20 < sum(entry.stat().st_size for entry in cached(tmp_path)) <= 20 << 20
