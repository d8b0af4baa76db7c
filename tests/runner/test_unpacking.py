"""An environment is unpacked while a step's inputs are still coming."""

import ctypes
import hashlib
import os
import shutil
from pathlib import Path

import pytest

from roost.common.manifest import FILE, Entry, Piece, file_digest
from roost.software.packing import pack
from tests.runner.scripted_steward import until


@pytest.fixture
def archive(tmp_path):
    prefix = tmp_path / ("p" * 250)
    (prefix / "lib").mkdir(parents=True)
    ctypes.CDLL("libzstd.so.1")
    library = next(word for word in Path("/proc/self/maps").read_text().split() if "/libzstd.so" in word)
    shutil.copy(library, prefix / "lib/libzstd.so.1")
    (prefix / "greeting").write_text("hello ")
    pack(prefix, "2.17", tmp_path / "archive")
    return tmp_path / "archive"


def open_with_a_slow_input(steward, archive, cache):
    """Returns the pipe from which the input's blob is read."""
    size, blob = archive.stat().st_size, hashlib.sha256(archive.read_bytes()).hexdigest()
    shutil.copy(archive, steward.blobs / blob)
    entry = Entry("environment", FILE, 0o644, size, file_digest(archive), pieces=[Piece(blob, 0, size)])
    keys = {"software": {"digest": "abc", "path": "", "files": [entry]}, "cache_dir": str(cache)}
    keys["setup"] = 'export BOTH=$(cat "$CONDA_PREFIX/greeting" f)'
    opening = steward.opening("a", "echo $BOTH", files={"f": "world"}, **keys)
    slow = steward.blobs / opening.config["inputs"][0].digest
    slow.unlink()
    os.mkfifo(slow)
    steward.send(opening, steward.bunch("a"))
    return slow


def test_it_is_unpacked_at_once_and_setup_waits_for_the_inputs(start, archive, tmp_path):
    steward = start()
    slow = open_with_a_slow_input(steward, archive, tmp_path / "cache")
    until(lambda: list(tmp_path.glob("cache/*/software/abc.listing")))
    assert steward.roll_call()["a"].holding == [1]
    slow.write_text("world")
    steward.finish(a=1)
    assert steward.printed["a"][1].strip() == "hello world"


def test_a_fetch_that_fails_closes_the_step(start, archive, tmp_path):
    steward = start()
    open_with_a_slow_input(steward, archive, tmp_path / "cache").write_text("wrong")
    (fault, *_) = steward.until(lambda: steward.said("a", "fault"))
    assert "another checksum" in fault and not steward.rows["a"]
