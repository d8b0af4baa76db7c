"""Globs that share a folder's listing match what the standard library's do."""

import glob
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.plan import globs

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


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=5).map("".join))
def test_the_same_names_match(root, pattern):
    pattern = "d/" + pattern.replace("..", ".")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(globs, "_COARSEST_TICK", -1)
        found = globs.Globs().matches(root, pattern)
    assert sorted(found) == sorted(glob.glob(pattern, root_dir=root, recursive=True))


def test_a_folder_is_read_once_until_it_changes(tmp_path, monkeypatch):
    read, listdir = [], os.listdir
    monkeypatch.setattr(globs, "_COARSEST_TICK", 0.05)
    monkeypatch.setattr(os, "listdir", lambda folder: read.append(folder) or listdir(folder))
    matcher = globs.Globs()
    for names in (["s1_R1.fq"], ["s1_R1.fq", "s1_R2.fq"]):
        (tmp_path / names[-1]).touch()
        time.sleep(0.1)
        assert matcher.matches(tmp_path, "s1_R*.fq") == matcher.matches(tmp_path, "*.fq") == names
    assert len(read) == 2
