"""Tasks that ignore a failed write, on a disk that has room again by the time they end."""

import subprocess

import pytest

from tests.runner.scripted_steward import until

pytestmark = pytest.mark.system

FILL = "head -c 4000000 /dev/zero > out || true"


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "small", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("their_folder", ["ours", "theirs"])
def test_a_task_fails_if_another_runners_task_filled_its_disk(disk, start, gates, their_folder):
    ours, theirs = start(), start()
    ours.send(ours.opening("a", gates.command("a"), scratch_dir=str(disk / "ours")), ours.bunch("a"))
    gates.started(1)
    theirs.send(theirs.opening("b", FILL, scratch_dir=str(disk / their_folder)), theirs.bunch("b"))
    theirs.finish(b=1)
    assert not list(disk.rglob("out"))
    gates.open("a1")
    ours.finish(a=1)
    assert ours.error("a", 1)["kind"] == theirs.error("b", 1)["kind"] == "disk"
    assert ours.run("c", "echo fine", scratch_dir=str(disk / "ours")) == "fine"


def test_a_task_fails_if_it_filled_its_disk_and_made_room_again(disk, start, gates):
    steward = start()
    steward.send(steward.opening("a", f"{FILL}; {gates.command('a')}; rm out", scratch_dir=str(disk)))
    steward.send(steward.bunch("a"))
    until(lambda: any(mark.stat().st_mtime for mark in disk.rglob("disk-was-full")))
    gates.open("a1")
    steward.finish(a=1)
    assert steward.error("a", 1)["kind"] == "disk"


def test_no_checkpoint_is_saved_once_the_disk_has_been_full(disk, start):
    steward = start()
    noticed = f"until find {disk} -name disk-was-full -mtime -1 | grep -q .; do sleep 0.02; done"
    run = f"{FILL}; {noticed}; rm out; date +%N > state; exit 85"
    checkpoint = {"files": ["state"], "every": None, "exit_code": 85}
    steward.send(steward.opening("a", run, scratch_dir=str(disk), checkpoint=checkpoint), steward.bunch("a"))
    steward.finish(a=1)
    assert steward.error("a", 1)["kind"] == "disk"
    assert not steward.files["a"]
