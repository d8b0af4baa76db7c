import errno
import hashlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from roost.runner.supply import cache as module
from roost.runner.supply.cache import Cache, Corrupt, empty_cache


def blob(number, size=1000):
    data = (b"%07d " % number * size)[:size]
    return hashlib.sha256(data).hexdigest(), data


def hold(cache, number, size=1000):
    digest, data = blob(number, size)
    cache.hold(digest, lambda: data)
    return digest


def never():
    raise AssertionError("fetched again")


def stored(folder):
    return sum(path.stat().st_size for path in (folder / "blobs").iterdir())


@pytest.fixture
def cache(tmp_path):
    with closing(Cache(str(tmp_path), 10_000)) as cache:
        yield cache


@contextmanager
def other_process(folder, code):
    """Runs `code` with `cache`, `digest` and `data` until it calls `pause`."""
    digest, data = blob(0)
    script = f"""
import sys
from roost.runner.supply.cache import Cache
cache, digest, data = Cache({str(folder)!r}, None), {digest!r}, {data!r}
def pause():
    print(flush=True)
    sys.stdin.read()
{code}
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"\n"
            yield process
        finally:
            process.kill()


def test_holds_are_counted_and_blobs_outlive_them(cache, tmp_path):
    digest = hold(cache, 1)
    cache.hold(digest, never)
    cache.release(digest)
    assert Path(cache.held_folder, digest).read_bytes() == blob(1)[1]
    cache.release(digest)
    assert os.listdir(cache.held_folder) == []
    cache.close()
    assert os.listdir(tmp_path / "held") == []
    with closing(Cache(str(tmp_path), None)) as later:
        assert later.digests() == [digest]
        later.hold(digest, never)
        assert later.read(digest) == blob(1)[1]


def test_a_bad_fetch_leaves_nothing(cache, tmp_path):
    digest, data = blob(1)
    with pytest.raises(Corrupt):
        cache.hold(digest, lambda: data[1:])
    with pytest.raises(AssertionError):
        cache.hold(digest, never)
    assert cache.digests() == os.listdir(tmp_path / "filling") == []
    with pytest.raises(ValueError):
        cache.read("../" + digest)


def test_an_altered_blob_is_never_served(cache, tmp_path):
    digest = hold(cache, 1)
    cache.release(digest)
    (tmp_path / "blobs" / digest).write_bytes(b"x" * 1000)
    assert cache.read(digest) is None
    hold(cache, 1)
    assert cache.read(digest) == blob(1)[1]


def test_the_least_recently_used_go_and_those_in_use_stay(cache, tmp_path):
    with other_process(tmp_path, "cache.hold(digest, lambda: data); pause()"):
        mine = hold(cache, 1)
        favourite = hold(cache, 2)
        cache.release(favourite)
        for number in range(3, 30):
            cache.release(hold(cache, number))
            cache.hold(favourite, never)
            cache.release(favourite)
            assert stored(tmp_path) <= 10_000
        assert {blob(0)[0], mine, blob(28)[0], blob(29)[0]} <= set(os.listdir(tmp_path / "blobs"))
        assert blob(3)[0] not in cache
    for number in range(30, 40):
        cache.release(hold(cache, number))
    assert blob(0)[0] not in cache  # its holder has died


def test_holds_may_exceed_the_limit_until_they_end(cache, tmp_path):
    digests = [hold(cache, number) for number in range(30)]
    assert [cache.read(digest) for digest in digests] == [blob(number)[1] for number in range(30)]
    for digest in digests:
        cache.release(digest)
    assert 0 < stored(tmp_path) <= 10_000


@pytest.mark.parametrize("release", [True, False])
def test_thousands_of_blobs_need_few_scans_and_no_descriptors(tmp_path, monkeypatch, release):
    scans = []
    evict = module._evict
    monkeypatch.setattr(module, "_evict", lambda *arguments: scans.append(1) or evict(*arguments))
    with closing(Cache(str(tmp_path), 100_000)) as cache:
        before = len(os.listdir("/dev/fd"))
        for number in range(2000):
            digest = hold(cache, number, 100)
            if release:
                cache.release(digest)
        assert len(os.listdir("/dev/fd")) <= before
    assert len(scans) < 50
    assert stored(tmp_path) <= 100_000


def test_one_of_eight_waiters_takes_over_from_a_killed_filler(tmp_path):
    digest, data = blob(0)
    caches = [Cache(str(tmp_path), None) for _ in range(4)]
    fetches = []
    waiting = threading.Barrier(9)

    def read(cache):
        waiting.wait()
        cache.hold(digest, lambda: fetches.append(1) or data)
        return Path(cache.held_folder, digest).read_bytes()

    with other_process(tmp_path, "cache.hold(digest, pause)") as filler, ThreadPoolExecutor(8) as pool:
        (tmp_path / "filling" / digest).write_bytes(b"half-written" * 500)
        reads = pool.map(read, caches * 2)
        waiting.wait()
        threading.Event().wait(0.1)
        assert not fetches
        filler.kill()
        assert list(reads) == [data] * 8
    assert len(fetches) == 1
    for cache in caches:
        cache.close()


def test_a_stuck_filler_is_not_waited_for_for_ever(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "FILL_PATIENCE", 0.05)
    with other_process(tmp_path, "cache.hold(digest, pause)"):
        assert cache.read(hold(cache, 0)) == blob(0)[1]


def test_users_of_a_small_cache_never_lose_what_they_hold(tmp_path):
    def churn(seed):
        with closing(Cache(str(tmp_path), 5000)) as cache:
            for turn in range(150):
                number = turn * seed % 17
                digest = hold(cache, number)
                if turn % 25 == 0:
                    empty_cache(str(tmp_path))
                assert Path(cache.held_folder, digest).read_bytes() == blob(number)[1]
                cache.release(digest)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(churn, [1, 1, 2, 2, 3, 5]))
    assert stored(tmp_path) <= 5000


def test_a_filesystem_without_hard_links(cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "no links")

    monkeypatch.setattr(os, "link", refuse)
    digest = hold(cache, 0)
    for number in range(1, 30):
        cache.release(hold(cache, number))
    assert cache.read(digest) == blob(0)[1]


def test_emptying_spares_only_live_holds(cache, tmp_path):
    with other_process(tmp_path, "cache.hold(digest, lambda: data); pause()"):
        pass
    cache.release(hold(cache, 1))
    kept = hold(cache, 2)
    assert empty_cache(str(tmp_path)) == 2000
    assert os.listdir(tmp_path / "blobs") == [kept]
    assert empty_cache(str(tmp_path / "absent")) == 0
    assert not (tmp_path / "absent").exists()
