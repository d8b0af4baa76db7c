import os

import pytest

from roost.runner.host.private import private_folder

NAME = f"roost-{os.geteuid()}"


def test_it_is_made_once_and_closed_to_others(tmp_path):
    parent = tmp_path / "new" / "scratch"
    assert private_folder(str(parent)) == str(parent / NAME)
    (parent / NAME / "kept").touch()
    (parent / NAME).chmod(0o755)
    assert os.listdir(private_folder(str(parent))) == ["kept"]
    assert (parent / NAME).stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("target", ["real", "absent", None])
def test_a_symlink_or_a_file_is_refused(tmp_path, target):
    (tmp_path / "real").mkdir(0o755)
    if target:
        (tmp_path / NAME).symlink_to(target)
    else:
        (tmp_path / NAME).touch()
    with pytest.raises(OSError, match="is a symlink or a file"):
        private_folder(str(tmp_path))
    assert not (tmp_path / "absent").exists()


def test_another_users_folder_is_refused(tmp_path, monkeypatch):
    stranger = os.geteuid() + 1
    (tmp_path / f"roost-{stranger}").mkdir(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: stranger)
    with pytest.raises(OSError, match="belongs to another user"):
        private_folder(str(tmp_path))


def test_a_folder_that_others_could_have_filled_is_refused(tmp_path):
    (tmp_path / NAME / "planted").mkdir(parents=True)
    (tmp_path / NAME).chmod(0o777)
    with pytest.raises(OSError, match="other users' files"):
        private_folder(str(tmp_path))
