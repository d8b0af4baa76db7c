"""A held file is hashed once where it is made, unless it may have changed since."""

import mmap
import os

import pytest

from roost.common.manifest import SMALL_FILE, entries_from
from roost.runner.work import holding
from roost.runner.work.outputs import OutputManifest

CONTENTS = b"data" * SMALL_FILE


@pytest.fixture
def hold(tmp_path, monkeypatch):
    """Gives the entry of the file `big`, as its readers get it."""

    def hold():
        config = {"step": "a", "keep_scratch": "never", "held_folder": "held", "holds_outputs": False}
        holding.hold_files(config, "", ["big"], OutputManifest("out"), extra := {})
        (entry,) = entries_from(extra["intermediates"])
        return entry._replace(target=f"held/{entry.target}")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "held").mkdir()
    (tmp_path / "big").write_bytes(CONTENTS)
    return hold


def test_a_reader_gets_a_copy_of_its_own_without_hashing(hold, tmp_path, monkeypatch):
    entry = hold()
    monkeypatch.delattr(holding, "copy_file")
    holding.copy_held(entry, "copy")
    assert (tmp_path / "copy").read_bytes() == CONTENTS and not os.path.samefile("copy", entry.target)


@pytest.mark.parametrize("moment", ["before", "during"])
def test_an_edit_of_the_same_size_is_found(hold, monkeypatch, moment):
    def edit():
        with open(entry.target, "r+b") as file:
            file.write(b"edit")

    entry, copy_unread = hold(), holding.copy_unread
    if moment == "before":
        edit()
    else:
        monkeypatch.setattr(holding, "copy_unread", lambda *arguments: (edit(), copy_unread(*arguments)))
    with pytest.raises(holding.SpoiltFile):
        holding.copy_held(entry, "copy")


def test_a_file_that_its_maker_still_has_mapped_is_verified(hold):
    with open("big", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:4] = b"data"  # later writes to this page leave the file's date as it is
        entry = hold()
        mapped[:4] = b"edit"
        with pytest.raises(holding.SpoiltFile):
            holding.copy_held(entry, "copy")
