"""This machine as a pool."""

from types import SimpleNamespace

from roost.backends.local.pool import LocalPool
from roost.scheduler.model import JobState
from roost.store.layout import Layout


def test_a_runner_that_cannot_start_leaves_no_sandbox(tmp_path, monkeypatch):
    def no_fork_server():
        raise BlockingIOError("too many processes")

    layout, scratch = Layout(tmp_path / "results"), tmp_path / "scratch"
    layout.jobs.mkdir(parents=True)
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pool = LocalPool(SimpleNamespace(layout=layout), 1, no_fork_server, lock=-1)

    pool.submit(None, None)
    [news] = pool.jobs()
    assert (news.state, news.cause) == (JobState.GONE, "a runner can't be started: too many processes")
    assert not list(scratch.iterdir())
