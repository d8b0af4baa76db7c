import hashlib
import os
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.common.manifest import Entry, Piece
from roost.runner.work.scratch import AlteredBlob, Scratch

BLOB = hashlib.sha256(b"content").hexdigest()
VANDALISM = [
    *("echo x > d/f", "echo x >> top", "chmod 600 d/e/f", "chmod 500 d", "touch d/new", "mkdir -p a/b", "rm d/e/f"),
    *("mv d moved", "mv d/e d/other; mkdir d/e", "rm -r d; ln -s .. d", "ln top hard; echo x >> hard; rm hard"),
    *("ln -sf top link", "mv top d/f", "rm top; mkdir top", "cp -p top copy; mv copy top", "echo x > own", "true"),
    "cp -p top ref; printf CONTENT > top; touch -r ref top",
    "python3 -S -c \"import mmap; f = open('top', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 88\"",
]


def file(path):
    return Entry(path, "file", 0o644, 7, BLOB, pieces=[Piece(BLOB, 0, 7)])


def contents(folder):
    found = {}
    for path in folder.rglob("*"):
        what = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = (path.lstat().st_mode, what)
    return found


@pytest.mark.parametrize("padding", [0, 100], ids=["looked at", "watched"])
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(VANDALISM), max_size=3), st.sampled_from(["own", "d/own", None])), max_size=6
    )
)
def test_every_task_finds_just_its_inputs(tmp_path_factory, padding, tasks):
    root = tmp_path_factory.mktemp("slot")
    (root / BLOB).write_bytes(b"content")
    common = [
        file("top"),
        file("d/f"),
        file("d/e/f"),
        Entry("link", "link", target="d/f"),
        *(file(f"p/{n}") for n in range(padding)),
    ]
    scratch = Scratch(str(root / "used"), str(root), common, reused=True)
    for number, (commands, own) in enumerate([*tasks, ([], None)]):
        own = [file(own)] if own else []
        scratch.prepare(own)
        Scratch(str(root / f"fresh{number}"), str(root), common).prepare(own)
        assert contents(root / "used") == contents(root / f"fresh{number}")
        subprocess.run(["sh", "-c", "\n".join(commands)], cwd=root / "used", capture_output=True, check=False)
    scratch.close()


def test_an_altered_blob_is_never_used(tmp_path):
    (tmp_path / BLOB).write_bytes(b"CONTENT")
    with pytest.raises(AlteredBlob):
        Scratch(str(tmp_path / "scratch"), str(tmp_path), [file("f")]).prepare()
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("offset", [-(10**15), 0, 10**6, 10**15], ids=["old", "new", "imminent", "future"])
def test_an_input_keeps_its_date_and_a_write_still_shows(tmp_path, offset):
    (tmp_path / BLOB).write_bytes(b"content")
    date, path = time.time_ns() + offset, tmp_path / "scratch/f"
    scratch = Scratch(str(tmp_path / "scratch"), str(tmp_path), [file("f")._replace(modified=date)])
    for _ in range(20):
        scratch.prepare()
        assert (path.read_bytes(), path.stat().st_mtime_ns, scratch.is_untouched("f")) == (b"content", date, True)
        path.write_bytes(b"CONTENT")
        assert not scratch.is_untouched("f") and not scratch.is_untouched(".")


def test_a_crowded_folder_is_not_listed_to_clear_what_a_task_left_in_it(tmp_path, monkeypatch):
    (tmp_path / BLOB).write_bytes(b"content")
    scratch = Scratch(str(tmp_path / "scratch"), str(tmp_path), [file(f"d/{n}") for n in range(100)], reused=True)
    scratch.prepare()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for task in range(3):
        (tmp_path / "scratch/d/left").write_text("behind")
        scratch.prepare([file(f"d/own{task}")])
    scratch.close()
    assert not listed
    assert set(listdir(tmp_path / "scratch/d")) == {"own2", *map(str, range(100))}
