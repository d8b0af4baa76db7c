"""A results folder on AFS, with a stand-in for its `fs` command."""

import getpass
import os

import pytest

import roost
from roost.control import launch


@pytest.fixture
def afs(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "AFS", str(tmp_path.resolve()))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("TOKEN", "a secret")
    (tmp_path / "fs").write_text(f'#!/bin/sh\necho "$*" > {tmp_path}/called\nls "$3" > {tmp_path}/there\n')
    (tmp_path / "fs").chmod(0o755)
    return tmp_path.resolve()


def experiment(folder, **keys):
    return roost.Experiment({"steps": {"a": {"run": "touch out", "secrets": ["TOKEN"], **keys}}}, folder=folder)


def test_the_state_folder_is_made_private_before_it_holds_secrets(afs):
    experiment(afs).compile()
    state = afs / "experiment.results/.roost"
    assert (afs / "called").read_text() == f"setacl -dir {state} -acl {getpass.getuser()} all -clear\n"
    assert "secrets.json" not in (afs / "there").read_text() and (state / "secrets.json").exists()


def test_no_secret_is_written_if_that_fails(afs):
    (afs / "fs").write_text("#!/bin/sh\necho no rights >&2; exit 1\n")
    with pytest.raises(roost.RoostError, match="no rights"):
        experiment(afs).compile()
    assert not list(afs.rglob("secrets.json"))


def test_a_step_with_more_task_folders_than_fit_is_refused_at_once(afs):
    sweep = {"a_rather_long_name": {"from": 1, "to": 33_000}}
    with pytest.raises(roost.RoostError, match="can't hold those of 33,000 tasks"):
        experiment(afs, sweep=sweep, outputs=["out"]).run()
    assert experiment(afs, sweep=sweep, outputs=["out"]).run(limit=1).ok
