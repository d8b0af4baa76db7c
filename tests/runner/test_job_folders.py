import os

import pytest

from roost.runner.host.job_folders import JobFolders, remove_litter


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/given").touch()
    return tmp_path / "home"


def left_after_a_task(folders, home):
    (home / "litter").mkdir(exist_ok=True)
    remove_litter([str(home)], folders.kept_list)
    return sorted(os.listdir(home))


def test_only_what_tasks_made_is_removed(tmp_path, home):
    folders = JobFolders(str(tmp_path), str(home), str(tmp_path / "kept"))
    assert left_after_a_task(folders, home) == ["given"]
    folders.begin_preparing("a")
    (home / "installed").touch()
    remove_litter([str(home)], folders.kept_list)
    folders.end_preparing("a")
    assert left_after_a_task(folders, home) == ["given", "installed"]


def test_a_home_that_a_task_removed_is_made_again(tmp_path):
    remove_litter([str(tmp_path / "home")], str(tmp_path / "kept"))
    assert (tmp_path / "home").is_dir()


@pytest.mark.parametrize("sandbox", ["/", "/scratch", "/var/lib/condor/execute/dir_1"])
def test_the_hosts_own_tmp_is_never_taken_for_the_jobs(tmp_path, home, sandbox):
    assert JobFolders(sandbox, str(home), str(tmp_path / "kept")).temporary == []
