"""A large input is read once, whole and unmixed, and again only when it has changed."""

import mmap
import os
import random
import subprocess
import threading

import pytest

from roost.common.manifest import BLOB_SIZE, FILE, LARGE_FILE, Entry, copy_file, file_digest
from roost.errors import RoostError
from roost.runner.work.first_copies import FirstCopies
from roost.runner.work.scratch import AlteredBlob, Scratch
from roost.store.blobs import Store, collect_garbage
from roost.store.layout import Layout
from testpool.system import need_packages

DATA = random.Random(0).randbytes(LARGE_FILE + 12345)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path / "data"


def freeze(path, step="step"):
    """As a new run does."""
    layout = Layout(path.parent / "results")
    layout.create()
    store = Store(layout, step, dry=False)
    pieces, digest = store.freeze(str(path), path.stat())
    store.save()
    return Entry(path.name, FILE, 0o644, sum(piece.length for piece in pieces), digest, pieces=pieces)


def blobs_of(path):
    return Layout(path.parent / "results").blobs


def contents(path):
    return b"".join((blobs_of(path) / piece.blob).read_bytes() for piece in freeze(path).pieces)


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def overwrite(path, keeps_date=False):
    before = path.stat()
    with path.open("r+b") as file:
        for offset in (0, len(DATA) - 4):
            os.pwrite(file.fileno(), b"edit", offset)
    if keeps_date:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    path.with_name("new").write_bytes(DATA[::-1])
    os.utime(path.with_name("new"), ns=(0, path.stat().st_mtime_ns))
    path.with_name("new").replace(path)


EDITS = {
    "in place": overwrite,
    "with its date put back": lambda path: overwrite(path, keeps_date=True),
    "cut short": lambda path: os.truncate(path, 3 * BLOB_SIZE),
    "made longer": lambda path: os.truncate(path, 2 * len(DATA)),
    "replaced": replace,
}


def test_it_is_read_once_however_new_it_is(path):
    before = bytes_read()
    first = freeze(path)
    assert freeze(path) == first
    assert len(DATA) <= bytes_read() - before < 1.5 * len(DATA)
    assert first.digest == file_digest(str(path))


def test_it_is_read_once_for_all_steps_even_one_that_is_added_later(path):
    first, layout = freeze(path), Layout(path.parent / "results")
    collect_garbage(layout, {"step"})
    before = bytes_read()
    assert freeze(path, "another") == first
    assert bytes_read() - before < BLOB_SIZE
    (layout.blobs / first.pieces[3].blob).unlink()
    assert freeze(path, "third") == first
    assert contents(path) == DATA
    collect_garbage(layout, set())
    assert not list(layout.blobs.iterdir())


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_change_is_never_missed(path, edit):
    assert contents(path) == DATA
    edit(path)
    assert contents(path) == path.read_bytes() != DATA


def test_nor_is_one_through_a_memory_map(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0:1] = b"a"
        os.fsync(file.fileno())
        os.utime(path, ns=(0, 0))
        mapped[0:1] = b"b"
        if not path.stat().st_mtime_ns:
            pytest.skip("this filesystem keeps no dates for mapped files")
        assert contents(path)[:1] == b"b"
        mapped[0:1] = b"c"
        assert contents(path)[:1] == b"c"


@pytest.fixture
def halfway(monkeypatch):
    """Do something when half the file has been read."""

    def arrange(action):
        pread, once = os.pread, threading.Lock()

        def read(file, length, offset):
            if offset == 4 * BLOB_SIZE and once.acquire(blocking=False):
                action()
            return pread(file, length, offset)

        monkeypatch.setattr(os, "pread", read)

    return arrange


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_while_it_is_read_is_refused_by_name(path, edit, halfway):
    halfway(lambda: edit(path))
    with pytest.raises(RoostError, match=f"step: its input {path} changed while it was being read"):
        freeze(path)
    assert contents(path) == path.read_bytes()


def test_a_new_link_or_mode_is_no_edit(path, halfway):
    halfway(lambda: (os.link(path, path.with_name("link")), path.chmod(0o600)))
    assert contents(path) == DATA


def scratch_with(path, entry):
    scratch = Scratch(str(path.parent / "scratch"), str(blobs_of(path)), [entry])
    scratch.share_downloads(str(path.parent), {})
    scratch.prepare()
    return path.parent / "scratch/data"


def arrive(path, entry, pieces):
    copies = FirstCopies(str(path.parent), [entry], str(blobs_of(path)))
    for piece in reversed(pieces):
        copies.add(piece.blob, (blobs_of(path) / piece.blob).read_bytes())
    copies.discard_partial()


def test_an_altered_blob_reaches_no_task(path):
    entry = freeze(path)
    (blobs_of(path) / entry.pieces[5].blob).write_bytes(bytes(BLOB_SIZE))
    with pytest.raises(AlteredBlob):
        scratch_with(path, entry)
    assert not (path.parent / "scratch").exists()


def test_a_copy_that_was_made_as_its_blobs_came_is_not_read_again(path):
    entry = freeze(path)
    arrive(path, entry, entry.pieces)
    before = bytes_read()
    copy = scratch_with(path, entry)
    assert bytes_read() - before < BLOB_SIZE
    assert copy.read_bytes() == DATA


def test_a_copy_that_lacks_a_blob_is_never_used(path):
    entry = freeze(path)
    arrive(path, entry, entry.pieces[1:])
    assert not list(path.parent.glob("input*"))
    assert scratch_with(path, entry).read_bytes() == DATA


@pytest.fixture
def cloning_disk(tmp_path):
    need_packages("xfsprogs")
    image, folder = tmp_path / "image", tmp_path / "disk"
    folder.mkdir()
    with image.open("wb") as file:
        file.truncate(320 << 20)
    subprocess.run(["mkfs.xfs", "-q", "-m", "reflink=1", image], check=True)
    if subprocess.run(["mount", "-o", "loop", image, folder], check=False).returncode:
        pytest.skip("this machine can't mount XFS")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    image.unlink()


@pytest.mark.system
def test_clones_take_no_room_and_are_private(cloning_disk):
    def free():
        disk = os.statvfs(cloning_disk)
        return disk.f_bfree * disk.f_frsize

    path = cloning_disk / "data"
    with path.open("wb") as file:
        file.write(DATA)
        os.fsync(file.fileno())
    before, entry = free(), freeze(path)
    arrive(path, entry, entry.pieces)
    first = scratch_with(path, entry).rename(cloning_disk / "first")
    second = scratch_with(path, entry)
    assert copy_file(str(second), str(cloning_disk / "third"), len(DATA)) == entry.digest
    assert before - free() < len(DATA) / 2
    overwrite(path)
    overwrite(first)
    assert second.read_bytes() == (cloning_disk / "third").read_bytes() == DATA
    assert scratch_with(path, entry).read_bytes() == DATA
