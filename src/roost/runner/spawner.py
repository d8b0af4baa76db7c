"""The process that starts a runner's workers and setups, since a fork made after threads have begun isn't safe."""

from __future__ import annotations

import os
import socket
import struct
import sys
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

from roost.runner.host import processes
from roost.runner.ipc.commands import (
    BecomeWorker,
    Command,
    EnterContainer,
    Install,
    Preparation,
    RunSetup,
    SaveEnvironment,
    read_command,
    write_command,
)
from roost.runner.ipc.slot import Slot
from roost.runner.setup import prepare
from roost.runner.work import service

_NUMBER = struct.Struct("i")
_START = 0  # a request is this, with two pipes, or else the id of a process to reap


class SpawnerLost(Exception):
    """Not an OSError, as it is no fault of one step's."""


class Child(NamedTuple):
    pid: int
    commands: int  # our ends of its pipes
    replies: int

    def send(self, command: Command) -> None:
        with suppress(BrokenPipeError):  # its death will show as the end of its replies
            write_command(self.commands, command)

    def close_pipes(self) -> None:
        os.close(self.commands)
        os.close(self.replies)


class Spawner:
    """Make it before any thread, and before the runner holds a secret.

    It reaps a child only when asked, so an id that the supervisor holds never comes to mean another process.
    """

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._pid = processes.fork(partial(_serve, theirs))

    def start(self, command: Preparation | BecomeWorker, entry: EnterContainer | None = None) -> Child:
        their_commands, commands = os.pipe()
        replies, their_replies = os.pipe()
        try:
            child = Child(self._ask(_START, their_commands, their_replies), commands, replies)
        finally:
            os.close(their_commands)
            os.close(their_replies)
        if child.pid < 0:
            child.close_pipes()
            raise OSError(-child.pid, f"a process can't be started: {os.strerror(-child.pid)}")
        if entry:
            child.send(entry)
        child.send(command)
        return child

    def end(self, child: Child) -> int:
        """End a child and all that it started. Returns its status, as `os.wait` gives it."""
        processes.kill(processes.family(child.pid))
        status = self._ask(child.pid)
        child.close_pipes()
        processes.kill_children(spare=[self._pid])  # the runner inherits whatever the child leaves
        return status

    def _ask(self, request: int, *pipes: int) -> int:
        try:
            socket.send_fds(self._socket, [_NUMBER.pack(request)], pipes)
            answer: int = _NUMBER.unpack(self._socket.recv(_NUMBER.size))[0]
        except (ConnectionError, struct.error):
            raise SpawnerLost from None
        return answer


def _serve(requests: socket.socket) -> None:
    """Ends when the runner does, and its children die with it."""
    os.setpgid(0, 0)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, requests.fileno()}:
        with suppress(OSError):  # the listing's own is closed already
            os.close(descriptor)
    with suppress(ConnectionError):
        while True:
            request, pipes, _, _ = socket.recv_fds(requests, _NUMBER.size, 2)
            if not request:
                return
            (pid,) = _NUMBER.unpack(request)
            answer = _start(requests, pipes) if pid == _START else os.waitpid(pid, 0)[1]
            requests.send(_NUMBER.pack(answer))


def _start(requests: socket.socket, pipes: list[int]) -> int:
    """The child's id, or a negated errno."""
    try:
        return processes.fork(partial(_begin, requests, *pipes))
    except OSError as error:
        return -(error.errno or 1)
    finally:
        for pipe in pipes:
            os.close(pipe)


def _begin(requests: socket.socket, commands: int, replies: int) -> None:
    os.setpgid(0, 0)
    requests.close()
    _obey(commands, replies)


def _log_to(path: str) -> None:
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _obey(commands: int, replies: int) -> None:
    command = read_command(commands)
    if isinstance(command, EnterContainer):
        _log_to(command.log)
        _become([*command.command, str(commands), str(replies)], command.environment)
    if isinstance(command, (Install, SaveEnvironment, RunSetup)):
        os.close(commands)
        return prepare(command, replies)
    assert isinstance(command, BecomeWorker)
    _log_to(Slot(command.slots, command.number).worker_log)
    arguments = [command.slots, str(command.number), command.contention, str(commands), str(replies)]
    if command.python:
        _become([*command.python, *arguments], command.environment)
    service.serve(*arguments)


def _become(words: list[str], environment: dict[str, str]) -> NoReturn:
    try:
        os.execvpe(words[0], words, environment)
    except OSError as error:
        os.write(2, os.fsencode(f"{words[0]}: {error.strerror}"))
        os._exit(1)


def main() -> None:
    """Inside a container."""
    _obey(*map(int, sys.argv[1:]))
