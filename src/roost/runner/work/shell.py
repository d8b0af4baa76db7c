"""Running a shell stage as `bash -euo pipefail` would, by the cheapest way that gives the same result."""

from __future__ import annotations

import _thread
import os
import re
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from roost.runner.host.bash import find_bash, quote
from roost.runner.host.processes import exit_code
from roost.runner.work.children import Children, Moves, high_pipe
from roost.runner.work.direct import Program, direct_pipeline, expanded
from roost.runner.work.logs import Log

_STRICT = ("-e", "-u", "-o", "pipefail")
_QUICK_SECONDS = 0.05  # beyond this, starting a fresh bash costs too little to matter
# What could tell a subshell of a warm bash from a fresh one.
_NEEDS_OWN_BASH = re.compile(r"\$\{?[$_!-]|BASH|SHLVL|PPID|SECONDS|LINENO|\b(kill|trap|source|eval|set|declare)\b|\. ")
_ALTERS_BASH = frozenset(["BASH_ENV", "SHELLOPTS", "BASHOPTS", "POSIXLY_CORRECT", "EXECIGNORE"])
_WARM_LOOP = (
    'while IFS= read -r -d "" -u 3 __roost; do '
    '(exec 2>&5 3<&- 4>&- 5>&-; eval "$__roost"); echo $? >&4; done 5>&2 2>/dev/null'
)


class _WarmBash(NamedTuple):
    pid: int
    commands: int  # a pipe to it
    statuses: int  # and one from it


class Shell:
    """Runs commands one at a time in the current folder. What they leave running is the caller's to deal with."""

    def __init__(self, environment: Mapping[str, str], children: Children) -> None:
        self.environment = environment
        self.peak = 0  # of the last command, in bytes, where the kernel tells
        self._bash = find_bash(environment.get("PATH", ""))
        self._children = children
        self._shortcuts = _ALTERS_BASH.isdisjoint(environment)
        self._direct: dict[str, list[Program] | None] = {}
        self._quick: set[str] = set()
        self._warm: _WarmBash | None = None

    def run(self, command: str, variables: Mapping[str, str], arguments: Sequence[str], logs: Sequence[Log]) -> int:
        self.peak = 0
        self._children.reset_streams()
        shortcuts = self._shortcuts and "PATH" not in variables and _ALTERS_BASH.isdisjoint(variables)
        if shortcuts and (pids := self._start_directly(command, variables)):
            return self._finish(pids, logs)
        started = time.monotonic()
        if shortcuts and command in self._quick:
            code = self._run_warm(command, variables, arguments, logs)
        else:
            words = ["bash", *_STRICT, "-c", "--", command, "bash", *arguments]
            code = self._finish([self._children.spawn(self._bash, words, {**self.environment, **variables})], logs)
        if time.monotonic() - started > _QUICK_SECONDS:
            self._quick.discard(command)
        elif command not in self._quick and not _NEEDS_OWN_BASH.search(command):
            self._quick.add(command)
        return code

    def stop_warm_bash(self) -> int:
        """Returns its status. It stays in the folder where it started, so it must go when that does."""
        if not self._warm:
            return 0
        warm, self._warm = self._warm, None
        os.close(warm.commands)
        os.close(warm.statuses)
        return self._children.stop_server(warm.pid)

    def _start_directly(self, command: str, variables: Mapping[str, str]) -> list[int] | None:
        """None if bash is needed, in which case nothing has been started."""
        if command not in self._direct:
            self._direct[command] = direct_pipeline(command, self.environment)
        programs = self._direct[command]
        if programs is None:
            return None
        replaces_bash = len(programs) == 1 and not programs[0].redirections
        environment = {**self.environment, **variables, "SHLVL": "0" if replaces_bash else "1"}
        opened: list[int] = []
        try:
            pids: list[int] = []
            for program, words, moves in _plumb(programs, environment, opened) or ():
                environment["_"] = program.path
                group = pids[0] if pids else 0
                try:
                    pid = self._children.spawn(program.path, words, environment, moves, group)
                except OSError:  # bash has the message for it, or knows how to run it
                    through_bash = ["bash", "-c", '"$@"', "bash", *words]
                    pid = self._children.spawn(self._bash, through_bash, environment, moves, group)
                pids.append(pid)
            return pids
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _finish(self, pids: list[int], logs: Sequence[Log]) -> int:
        """Returns the last status that isn't 0, as pipefail does."""
        code = 0
        for pid in reversed(pids):  # the last usually ends last, so that one wait does for all
            exited = _exit_notice(pid)
            self._children.wait(exited, pid, logs)
            _, status, usage = os.wait4(pid, 0)
            os.close(exited)
            self.peak = max(self.peak, usage.ru_maxrss * 1024)
            code = code or exit_code(status)
        return code

    def _run_warm(
        self, command: str, variables: Mapping[str, str], arguments: Sequence[str], logs: Sequence[Log]
    ) -> int:
        pid, commands, statuses = self._warm or self._start_warm()
        exports = " ".join([f"{name}={quote(text)}" for name, text in variables.items()])
        script = f"export PWD {exports};set -euo pipefail -- {' '.join(map(quote, arguments))};eval -- {quote(command)}"
        with suppress(BrokenPipeError):
            os.write(commands, os.fsencode(script) + b"\0")
        self._children.wait(statuses, pid, logs)
        status = os.read(statuses, 16)
        return int(status) if status else exit_code(self.stop_warm_bash())

    def _start_warm(self) -> _WarmBash:
        their_commands, commands = high_pipe()
        statuses, their_statuses = high_pipe()
        moves = [(their_commands, 3), (their_statuses, 4)]
        pid = self._children.spawn(self._bash, ["bash", "-c", _WARM_LOOP], self.environment, moves)
        self._children.servers.add(pid)
        os.close(their_commands)
        os.close(their_statuses)
        self._warm = _WarmBash(pid, commands, statuses)
        return self._warm


def _plumb(
    programs: list[Program], environment: Mapping[str, str], opened: list[int]
) -> list[tuple[Program, list[str], Moves]] | None:
    """Open a pipeline's pipes and files. Whatever is out of the ordinary, failure included, is left to bash."""
    starts: list[tuple[Program, list[str], Moves]] = []
    moves: list[tuple[int, int]] = []
    for program in programs:
        arguments, next_moves = expanded(program.words, environment), []
        if arguments is None:
            return None
        if program is not programs[-1]:
            opened += os.pipe()
            moves, next_moves = [*moves, (opened[-1], 1)], [(opened[-2], 0)]
        for descriptor, mode, file in program.redirections:
            if file is not None and not _open_plain_file(expanded([file], environment), mode, opened):
                return None
            moves.append((mode if file is None else opened[-1], descriptor))
        starts.append((program, [program.name, *arguments], moves))
        moves = next_moves
    return starts


def _open_plain_file(paths: list[str] | None, mode: int, opened: list[int]) -> bool:
    """Links and the like may lead to a FIFO, or to this process's own streams."""
    if not paths or (paths[0] != os.devnull and ("dev/" in paths[0] or "proc/" in paths[0])):
        return False
    try:
        opened.append(os.open(paths[0], mode | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666))
    except OSError:
        return False
    os.set_blocking(opened[-1], True)
    return paths[0] == os.devnull or stat.S_ISREG(os.fstat(opened[-1]).st_mode)


def _exit_notice(pid: int) -> int:
    """A descriptor that turns readable when the child exits."""
    with suppress(AttributeError, OSError):  # before Linux 5.3
        return os.pidfd_open(pid)
    exited, notice = os.pipe()

    def close_at_exit() -> None:
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        os.close(notice)

    _thread.start_new_thread(close_at_exit, ())
    return exited
