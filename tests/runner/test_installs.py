"""Each environment or image is made once on a host, and never seen half made."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from roost.runner.software import installs


class Filler:
    def __init__(self):
        self.whole = 0

    def __call__(self, path, is_shared):
        os.mkdir(path)
        Path(path, "where").write_text(path)
        if not is_shared:
            self.whole += 1
            Path(path, "lib").mkdir()
            Path(path, "lib/large").write_text("x" * 1000)
            Path(path, "link").symlink_to("lib/large")


def test_many_that_ask_at_once_get_one_copy(tmp_path):
    fill = Filler()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: installs.install(f"{tmp_path}/a", fill), range(8)))
    assert fill.whole == 1


def test_runners_without_a_common_folder_share_files_that_outlive_the_first(tmp_path):
    fill, paths = Filler(), [tmp_path / f"job{number}/a" for number in range(4)]
    for path in paths:
        installs.install(str(path), fill, f"{tmp_path}/job*/a")
    assert fill.whole == 1 and len({(path / "lib/large").stat().st_ino for path in paths}) == 1
    shutil.rmtree(paths[0].parent)
    for path in paths[1:]:
        assert (path / "where").read_text() == str(path) and len((path / "link").read_text()) == 1000


def test_what_is_half_made_or_damaged_is_made_again(tmp_path):
    fill, path = Filler(), tmp_path / "a"

    def fail(path, is_shared):
        fill(path, is_shared)
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        installs.install(str(path), fail)
    assert not path.exists()
    fill(str(path), True)  # as a killed process leaves it
    installs.install(str(path), fill)
    (path / "lib/large").unlink()
    installs.install(str(path), fill)
    assert fill.whole == 3 and (path / "lib/large").exists()


def test_eviction_takes_the_longest_unused_and_none_in_use(tmp_path):
    uses = {}
    for age, name in enumerate("abc", 1):
        uses[name] = installs.use(f"{tmp_path}/{name}")
        installs.install(f"{tmp_path}/{name}", Filler())
        os.utime(tmp_path / f"{name}.listing", (age, age))
    os.close(uses["b"])
    os.close(uses["c"])
    installs.evict(str(tmp_path), 2900)
    assert sorted(path.name for path in tmp_path.glob("?")) == ["a", "c"]
    os.close(uses["a"])
    assert installs.evict(str(tmp_path), -1) > 2000 and not list(tmp_path.glob("?"))
