"""A real runner, and just enough of a steward to give it orders and read its reports."""

import hashlib
import json
import os
import select
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from roost.common.manifest import FILE, Entry, Piece
from roost.protocol.config import RunnerConfig, Timing
from roost.protocol.envelope import seal, unseal
from roost.protocol.mailbox import LocalFiles, deliver
from roost.protocol.orders import Bunch, OpenStep, RollCall, encode_orders
from roost.protocol.reports import Report, StepReport
from roost.protocol.rows import ATTEMPT, EXTRA, STDERR, STDOUT
from roost.runner.entry import python_arguments
from roost.runner.host.allocation import Allocation

PATIENCE = 30


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return outcome


def stage(shell=None, call=None, **keys):
    usual = {"name": "run", "columns": None, "ok_exit": [0], "on_error": None, "turnstile": None}
    return {"shell": shell, "call": call, "recover": False, "always": False, "reuse": False, **usual, **keys}


class ScriptedSteward:
    def __init__(self, folder: Path, python=sys.executable, cpus=2, memory=8 << 30, gpus=(), pem=None):
        self.folder = folder
        self.mail = folder / "mail"
        self.blobs = folder / "blobs"
        self.sandbox = folder / "sandbox"
        for path in (self.mail / "up", self.blobs, self.sandbox):
            path.mkdir(parents=True)
        (self.mail / "config").write_bytes(seal(RunnerConfig("session", "experiment", Timing(), pem)))
        self.allocation = Allocation("host", str(self.sandbox), cpus, memory, list(gpus), 1 << 30, "127.0.0.1")
        self.reports = []
        self.rows = defaultdict(dict)  # by step and attempt, like the next two
        self.printed = defaultdict(dict)
        self.files = defaultdict(lambda: defaultdict(bytes))
        self._next_attempt = defaultdict(lambda: 1)
        self._sent = self._epoch = 0
        self._start(python)
        self.until(lambda: self.reports)

    def _start(self, python):
        requests, theirs = socket.socketpair()
        self.bell, their_bell = socket.socketpair()
        with requests, theirs, their_bell, open(self.folder / "errors", "wb") as errors:
            server = subprocess.Popen([python, "-S", "-E", *python_arguments("programs.fork_server")], stdin=theirs)
            self.bell.sendall(json.dumps([str(self.mail), "job", self.allocation]).encode() + b"\n")
            socket.send_fds(requests, [b"!"], [their_bell.fileno(), errors.fileno(), errors.fileno()])
        server.wait()

    def close(self):
        with self.bell, suppress(ConnectionError):
            self.bell.settimeout(PATIENCE)
            self.bell.shutdown(socket.SHUT_WR)
            while self.bell.recv(4096):
                pass
        assert (self.folder / "errors").read_text() == ""

    def send(self, *orders):
        self._sent += 1
        deliver(LocalFiles(), str(self._down), f"{self._sent:09}", seal(encode_orders(orders)))
        self.bell.send(b"!")

    def opening(self, step, run, slots=0, peers=(), files=None, **keys):
        """`run` is a shell command or a stage, and `files` has the contents of its inputs by name."""
        stages = [stage(run) if isinstance(run, str) else run]
        config = {"step": step, "stages": stages, "has_calls": bool(stages[0]["call"]), "parameters": ["i"]}
        config |= {"uses_gpus": False, "optional_outputs": [], "intermediates": [], "holds_outputs": False}
        config |= {"staging": ""}
        config |= {"reserved": [], "vars": "", "env": {}, "secrets": {}, "outputs": [], "keep_scratch": "never"}
        config |= {"inputs": self.manifest(files or {}), "has_inputs": bool(files), "blobs": str(self.blobs)}
        config |= {"relays": False, "cache_size": 1 << 30, "cpus": 1, "gpus": 0}
        config["upstream"] = []
        config |= dict.fromkeys(["setup", "interpreter", "best", "scratch_dir", "cache_dir", "memory", "timeout"])
        config["checkpoint"] = None
        config |= {"software": None, "container": None, "data_folders": []}
        return OpenStep(config | keys, slots, peers)

    def manifest(self, files):
        entries = []
        for name, text in files.items():
            digest = hashlib.sha256(text.encode()).hexdigest()
            (self.blobs / digest).write_text(text)
            entries.append(Entry(name, FILE, 0o644, len(text), digest, pieces=[Piece(digest, 0, len(text))]))
        return entries

    def bunch(self, step, tasks=1, **fields):
        """Each task's `$i` is its attempt."""
        first = self._next_attempt[step]
        self._next_attempt[step] += tasks
        return Bunch(step, first, [f"i=i{attempt}" for attempt in range(first, first + tasks)], **fields)

    def run(self, step, run, **keys):
        """Open a step, and return what its one task printed."""
        bunch = self.bunch(step)
        self.send(self.opening(step, run, **keys), bunch)
        self.until(lambda: bunch.first in self.rows[step])
        assert self.error(step, bunch.first) is None, self.printed[step]
        return self.printed[step][bunch.first]

    def finish(self, **tasks):
        """Wait for so many rows of each step."""
        self.until(lambda: all(len(self.rows[step]) >= count for step, count in tasks.items()))

    def error(self, step, attempt):
        return (self.rows[step][attempt][EXTRA] or {}).get("error")

    def roll_call(self):
        """Its answer, by step. The runner has then obeyed every earlier order."""
        self._epoch += 1
        self.send(RollCall(self._epoch))
        (answer,) = self.until(lambda: [report for report in self.reports if report.roll_call == self._epoch])
        return {step.step: step for step in answer.steps}

    def said(self, step, field):
        """Each value of the field in the reports on a step, but for None."""
        values = [getattr(each, field) for report in self.reports for each in report.steps if each.step == step]
        return [value for value in values if value is not None]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (outcome := condition()):
            assert time.monotonic() < deadline, f"waited in vain, after {self.reports[-1:]}"
            rung = select.select([self.bell], [], [], 0.02)[0]
            has_ended = rung and not self.bell.recv(4096)
            assert self._collect() or not has_ended, (self.folder / "errors").read_text()
        return outcome

    def _collect(self):
        names = sorted(name for name in os.listdir(self.mail / "up") if not name.startswith("."))
        for name in names:
            if not self.reports:
                self._down = self.mail / "down" / name.partition(".")[0]
                self._down.mkdir(parents=True)
            header, body = unseal((self.mail / "up" / name).read_bytes())
            (self.mail / "up" / name).unlink()
            report = Report(*header)
            self.reports.append(report._replace(steps=[StepReport(*step) for step in report.steps]))
            for step in self.reports[-1].steps:
                body = self._take(step, body)
            assert not body
        return names

    def _take(self, step, body):
        for attempt, entry, _, length in step.pieces:
            self.files[step.step][attempt, entry] += body[:length]
            body = body[length:]
        for row in step.rows:
            assert row[ATTEMPT] not in self.rows[step.step]
            self.rows[step.step][row[ATTEMPT]] = row
            self.printed[step.step][row[ATTEMPT]] = str(body[: row[STDOUT] + row[STDERR]], "utf-8").strip()
            body = body[row[STDOUT] + row[STDERR] :]
        return body


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{int(pid)}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
