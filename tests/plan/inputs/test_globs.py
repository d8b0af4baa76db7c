"""Globs that share a folder's listing match what the standard library's do."""

import glob
import os
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.plan.inputs import globs

NAMES = ["a", "ab", "a_b", "ba", "b]", "a[b", ".a", ".ab", "a*", "A", "é"]
PARTS = ["a", "b", "_", ".", "*", "?", "[ab]", "[!a]", "[[]", "[*]", "[", "]", "/", "d/", "é", "**"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("globs")
    for folder in (root, root / "d", root / ".d", root / "d/d"):
        folder.mkdir(exist_ok=True)
        for name in NAMES:
            (folder / name).touch()
    return root


@given(st.sampled_from(["", "d/", "**/", "*/"]), st.lists(st.sampled_from(PARTS), min_size=1, max_size=5).map("".join))
def test_the_same_names_match(root, start, pattern):
    pattern = (start + re.sub(r"\.+", ".", pattern)).lstrip("/")
    expected = glob.glob(pattern, root_dir=root, recursive=True)
    matcher = globs.Globs()
    for _ in range(3):  # folders are listed once they have been asked about before
        assert set(map(os.path.normpath, matcher.matches(root, pattern))) == set(map(os.path.normpath, expected))


@pytest.fixture
def read(monkeypatch):
    """The folders that have been read."""
    folders, listdir, scandir = [], os.listdir, os.scandir
    monkeypatch.setattr(os, "listdir", lambda folder: folders.append(folder) or listdir(folder))
    monkeypatch.setattr(os, "scandir", lambda folder: folders.append(folder) or scandir(folder))
    return folders


def test_a_folder_is_read_once_until_it_changes(tmp_path, monkeypatch, read):
    monkeypatch.setattr("roost.store.stamps.COARSEST_TICK", 0.05)
    matcher = globs.Globs()
    assert matcher.matches(tmp_path, "*") == []
    read.clear()
    for names in (["s1_R1.fq"], ["s1_R1.fq", "s1_R2.fq"]):
        (tmp_path / names[-1]).touch()
        time.sleep(0.1)
        for pattern in ("s1_R*.fq", "*.fq"):
            matcher.look_again()
            assert sorted(matcher.matches(tmp_path, pattern)) == names
    assert len(read) == 2


@pytest.mark.parametrize("template", ["**/s{}.fq", "*/*/s{}.*", "*/s{}/*.fq", "*/s{}/**/*.fq"])
def test_a_glob_for_each_task_does_not_read_every_folder_for_each(tmp_path, read, template):
    samples = range(50)
    for i in samples:
        (tmp_path / f"run{i}/s{i}").mkdir(parents=True)
        (tmp_path / f"run{i}/s{i}/s{i}.fq").touch()
    matcher = globs.Globs()
    for i in samples:
        assert matcher.matches(tmp_path, template.format(i)) == [f"run{i}/s{i}/s{i}.fq"]
    assert len(read) < 15 * len(samples)
