"""A task that waits for one held file gets its copies of the others meanwhile."""

from types import SimpleNamespace

import pytest

from roost.common.manifest import FILE, SMALL_FILE, Entry, file_digest
from roost.runner.copies_ahead import CopiesAhead
from roost.runner.work.scratch import Scratch


class Waiting:
    """A task that reads the files `here` and `coming`."""

    def __init__(self, folder, others=()):
        self.folder, self.entries = folder, []
        for name in ("here", "coming"):
            (folder / name).write_text(name * SMALL_FILE)
            self.entries.append(
                Entry(name, FILE, 0o644, len(name) * SMALL_FILE, file_digest(folder / name), target=name)
            )
        (folder / "step").mkdir()
        self.step = SimpleNamespace(folder=str(folder / "step"), width=1, unfinished={1, *others}, unfetched={1: None})
        self.paths = {"here": str(folder / "here")}
        self.ahead = CopiesAhead(self.paths)

    def begin(self):
        self.ahead.begin(self.step, (1, "", {"inputs": self.entries}))

    def copies(self):
        self.ahead._thread.finish()
        return list((self.folder / "step").iterdir())


def test_the_worker_takes_the_copies(tmp_path):
    waiting = Waiting(tmp_path)
    waiting.begin()
    waiting.paths["coming"] = str(tmp_path / "coming")
    waiting.ahead.on_arrived("coming")
    inodes = {path.stat().st_ino for path in waiting.copies()}
    scratch = Scratch(str(tmp_path / "scratch"), "", ())
    scratch.share_downloads(waiting.step.folder, {})
    scratch.prepare([entry._replace(target=waiting.paths[entry.target]) for entry in waiting.entries])
    assert {path.stat().st_ino for path in (tmp_path / "scratch").iterdir()} == inodes and not waiting.copies()
    assert (tmp_path / "scratch/coming").read_text() == "coming" * SMALL_FILE


@pytest.mark.parametrize("case", ["spoilt", "dropped", "no slot"])
def test_no_copy_is_left(tmp_path, case):
    waiting = Waiting(tmp_path, others=[2] if case == "no slot" else [])
    if case == "spoilt":
        (tmp_path / "here").write_text("gone" * SMALL_FILE)
    waiting.begin()
    if case == "dropped":
        waiting.ahead.drop(["here"])
    assert not waiting.copies()
