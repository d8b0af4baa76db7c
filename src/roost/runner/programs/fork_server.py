"""The process that local runners are forked from, so that none has to wait for Python to start.

Each request on standard input, a socket, brings three descriptors: the runner's doorbell, the file for its errors,
and a lock to hold for as long as it lives. The doorbell's first line is JSON: [mail folder, job, allocation].
"""

from __future__ import annotations

import ctypes  # noqa: F401 (once, for every runner and worker)
import json
import os
import signal
import socket
from contextlib import suppress
from functools import partial

from roost.protocol.config import LOCAL
from roost.runner.host import processes
from roost.runner.host.allocation import Allocation
from roost.runner.main import serve


def main() -> None:
    signal.signal(signal.SIGCHLD, _reap)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        processes.fork(partial(_become_runner, requests, *descriptors))
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(*_: object) -> None:
    """Ignoring the signal would do too, but `time roost run` would then leave out the runners and their tasks."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become_runner(requests: socket.socket, bell: int, errors: int, lock: int) -> None:
    requests.detach()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    for source, target in ((bell, 0), (bell, 1), (errors, 2)):
        os.dup2(source, target)
    os.close(bell)
    os.close(errors)
    os.set_inheritable(lock, False)
    line = b""
    while b"\n" not in line and (more := os.read(0, 65536)):
        line += more
    mail, job, fields = json.loads(line.partition(b"\n")[0])
    allocation = Allocation(*fields)
    os.set_blocking(0, False)  # a steward that is too busy to answer its bell mustn't hold up the mail
    os.chdir(allocation.sandbox)
    serve(LOCAL, mail, job, "-", allocation)
