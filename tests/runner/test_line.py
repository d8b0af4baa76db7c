"""Large files go by a line when the submit side can call the runner, and through Chirp whenever that fails."""

import hashlib
import os
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from roost.common.manifest import BLOB_SIZE, LARGE_FILE
from roost.protocol.config import RunnerConfig, Timing
from roost.protocol.mailbox import LocalFiles, Mailbox, deliver
from roost.runner.supply.line import FilesByLine, Line
from roost.runner.supply.relay import Relay
from roost.steward.mail.keys import make_pem
from roost.steward.mail.mailboxes import Mailboxes
from roost.store.layout import Layout
from tests.lab import eventually

DATA = os.urandom(BLOB_SIZE)


class Counting(LocalFiles):
    """In Chirp's place."""

    large = 0

    def get(self, path):
        data = super().get(path)
        self.large += len(data) == len(DATA)
        return data

    def put(self, path, data):
        self.large += len(data) == len(DATA)
        super().put(path, data)


@pytest.fixture
def run(tmp_path):
    layout, pem, chirp = Layout(tmp_path / "results"), make_pem(), Counting()
    with closing(Mailboxes(layout)) as mailboxes, closing(Relay(pem, str(tmp_path), "127.0.0.1")) as relay:
        mailboxes.create(RunnerConfig("session", "", Timing(), pem, str(layout.intermediates)))
        mailboxes.take_over(60)
        for folder in (layout.blobs, layout.intermediates):
            folder.mkdir()
        (blob := layout.blobs / hashlib.sha256(DATA).hexdigest()).write_bytes(DATA)
        line = Line(Mailbox(chirp, str(layout.mail), "runner"))
        relay.take_lines(line)
        files = FilesByLine(chirp, line, gets=True)
        yield SimpleNamespace(layout=layout, mailboxes=mailboxes, line=line, files=files, chirp=chirp, blob=str(blob))


def connect(run):
    for _ in range(LARGE_FILE // BLOB_SIZE):
        assert not list((run.layout.mail / "up").iterdir()), "a few blobs aren't worth a line"
        assert run.files.get(run.blob) == DATA
    assert not list(run.mailboxes.unread())
    eventually(lambda: run.line.exchange(run.blob))
    run.chirp.large = 0


def test_blobs_messages_and_held_files_go_by_the_line(run):
    connect(run)
    assert run.files.get(run.blob) == DATA
    deliver(run.files, f"{run.layout.mail}/up", "runner.000000000", DATA)
    assert list(run.mailboxes.unread()) == [("runner", DATA)]
    deliver(run.files, str(run.layout.intermediates), "held", DATA)
    assert run.files.get(f"{run.layout.intermediates}/held") == DATA
    assert run.chirp.large == 0
    assert os.listdir(run.layout.mail / "up") == ["runner.000000000"]


def test_chirp_takes_over_from_a_broken_line_and_gives_the_errors(run):
    connect(run)
    with pytest.raises(FileNotFoundError):
        run.files.get(f"{run.layout.blobs}/{'0' * 64}")
    assert run.line.exchange(run.blob) == DATA
    run.mailboxes.close()
    deliver(run.files, f"{run.layout.mail}/up", "runner.000000000", DATA)
    assert run.files.get(run.blob) == (run.layout.mail / "up/runner.000000000").read_bytes() == DATA
    assert run.chirp.large == 2


def test_a_line_reaches_no_other_file(run, tmp_path):
    connect(run)
    (outside := tmp_path / os.path.basename(run.blob)).write_bytes(b"mine")
    for path in (outside, f"{run.layout.blobs}/../../../{outside.name}", run.layout.mail / "config"):
        assert run.line.exchange(str(path)) is None
    for path in (tmp_path / ".new", run.blob, run.layout.mail / "up/plain", run.layout.mail / "up/.."):
        assert run.line.exchange(str(path), b"new") is None
    assert not (tmp_path / ".new").exists() and not os.listdir(run.layout.mail / "up")
    assert run.line.exchange(run.blob) == DATA


@pytest.mark.parametrize("request_", [b"", b"7", b'["a name", 1]', b'["127.0.0.1", "port"]', b"[null, null]"])
def test_a_misshapen_request_is_dropped(run, request_):
    (run.layout.mail / "up/runner.line").write_bytes(request_)
    assert not list(run.mailboxes.unread())
    assert not os.listdir(run.layout.mail / "up") and not run.mailboxes._lines._open


def test_hosts_that_cannot_be_reached_are_soon_left_alone(run):
    calls = 0
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for _ in range(6):
            (run.layout.mail / "up/runner.line").write_text(f'["127.0.0.1", {deaf.getsockname()[1]}]')
            list(run.mailboxes.unread())
            calls += sum(line.wait() for line in run.mailboxes._lines._open)
    assert calls == 3
