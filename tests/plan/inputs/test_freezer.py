import os
from types import SimpleNamespace

import pytest

import roost


def check(folder):
    return roost.Experiment({"steps": {"a": {"inputs": ["data"], "run": "true"}}}, folder=folder).check()


def test_a_link_to_a_folder_that_holds_it_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/up").symlink_to(tmp_path)
    with pytest.raises(roost.RoostError, match="is a link to a folder that holds it"):
        check(tmp_path)


def test_a_folder_may_have_the_inode_number_of_one_above_it_on_another_device(tmp_path, monkeypatch):
    """As every btrfs subvolume has, and the top of every ext4 disk."""
    (tmp_path / "data/mounted").mkdir(parents=True)
    devices, lstat = {"data": 1, "mounted": 2}, os.lstat

    def as_subvolumes(path, **keys):
        found, device = lstat(path, **keys), devices.get(os.path.basename(path))
        if device is None:
            return found
        return SimpleNamespace(st_dev=device, st_ino=256, st_mode=found.st_mode, st_mtime_ns=found.st_mtime_ns)

    monkeypatch.setattr(os, "lstat", as_subvolumes)
    assert check(tmp_path)[0].to_run == 1
