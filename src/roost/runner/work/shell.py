"""Running a shell stage as `bash -euo pipefail` would, by the cheapest way that gives the same result."""

from __future__ import annotations

import os
import re
import select
import signal
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from roost.runner import processes
from roost.runner.work.direct import Program, direct_pipeline, expanded, find_program
from roost.runner.work.logs import Log

_STRICT = ("-e", "-u", "-o", "pipefail")
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)
_QUICK_SECONDS = 0.05  # beyond this, starting a fresh bash costs too little to matter
# What could tell a subshell of a warm bash from a fresh one.
_NEEDS_OWN_BASH = re.compile(r"\$\{?[$_!-]|BASH|SHLVL|PPID|SECONDS|LINENO|\b(kill|trap|source|eval|set|declare)\b|\. ")
_ALTERS_BASH = ("BASH_ENV", "SHELLOPTS", "BASHOPTS", "POSIXLY_CORRECT", "EXECIGNORE")
_WARM_LOOP = (
    'while IFS= read -r -d "" -u 3 __roost; do '
    '(exec 2>&5 3<&- 4>&- 5>&-; eval "$__roost"); echo $? >&4; done 5>&2 2>/dev/null'
)

Moves = Sequence[tuple[int, int]]  # of descriptors, in order: from, to


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _exit_code(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _high_pipe() -> tuple[int, int]:
    """A pipe clear of the descriptors that a child's own get moved to."""
    import fcntl

    low = os.pipe()
    read, write = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in low)
    for end in low:
        os.close(end)
    return read, write


class Shell:
    """Runs commands one at a time in the current folder, and leaves none of their processes behind.

    `watch` is called a few times a second while a command runs, and ends it by returning true.
    """

    def __init__(self, environment: Mapping[str, str], watch: Callable[[], bool]) -> None:
        self.environment = environment
        self.watch = watch
        self.peak = 0  # of the last command, in bytes, where the kernel tells
        self._bash = find_program("bash", environment.get("PATH", "")) or "/bin/bash"
        self._children = processes.ChildWatch()
        self._shortcuts = not any(name in environment for name in _ALTERS_BASH)
        self._direct: dict[str, list[Program] | None] = {}
        self._quick: set[str] = set()
        self._group = 0  # of the command under way
        self._warm: tuple[int, int, int] | None = None  # its pid, and pipes for commands and statuses
        self._readers, self._writers = zip(_high_pipe(), _high_pipe())
        self._output = select.poll()
        for reader in self._readers:
            self._output.register(reader, select.POLLIN)
        self._streams = [(os.POSIX_SPAWN_DUP2, writer, 1 + n) for n, writer in enumerate(self._writers)]

    def run(self, command: str, variables: Mapping[str, str], arguments: Sequence[str], logs: Sequence[Log]) -> int:
        self.peak = 0
        for writer in self._writers:
            os.set_blocking(writer, True)  # some programs leave it otherwise
        shortcuts = self._shortcuts and not any(name in variables for name in ("PATH", *_ALTERS_BASH))
        if shortcuts and (pids := self._start_directly(command, variables)):
            return self._finish(pids, logs)
        started = time.monotonic()
        if shortcuts and command in self._quick:
            code = self._run_warm(command, variables, arguments, logs)
        else:
            words = ["bash", *_STRICT, "-c", "--", command, "bash", *arguments]
            code = self._finish([self._spawn(self._bash, words, {**self.environment, **variables})], logs)
        if time.monotonic() - started > _QUICK_SECONDS:
            self._quick.discard(command)
        elif command not in self._quick and self._children.works and not _NEEDS_OWN_BASH.search(command):
            self._quick.add(command)
        return code

    def strays(self) -> bool:
        return self._children.count() > (self._warm is not None)

    def close(self) -> None:
        """End the warm bash and everything else."""
        if self._warm:
            os.close(self._warm[1])
            os.close(self._warm[2])
            self._warm = None
        processes.kill([-self._group] if self._group else [])
        processes.kill_children()

    def _spawn(
        self, path: str, words: list[str], environment: Mapping[str, str], moves: Moves = (), group: int = 0
    ) -> int:
        actions = [*self._streams, *((os.POSIX_SPAWN_DUP2, source, target) for source, target in moves)]
        return os.posix_spawn(
            path, words, environment, file_actions=actions, setpgroup=group, setsigdef=_PYTHON_IGNORES
        )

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
            starts = _plumb(programs, environment, opened)
            pids: list[int] = []
            for program, words, moves in starts or ():
                environment["_"], group = program.path, pids[0] if pids else 0
                try:
                    pids.append(self._spawn(program.path, words, environment, moves, group))
                except OSError:  # bash has the message for it, or knows how to run it
                    pids.append(
                        self._spawn(self._bash, ["bash", "-c", '"$@"', "bash", *words], environment, moves, group)
                    )
            return pids
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _finish(self, pids: list[int], logs: Sequence[Log]) -> int:
        """Returns the last status that isn't 0, as pipefail does."""
        self._group, code = pids[0], 0
        for pid in reversed(pids):  # the last usually ends last, so that one wait does for all
            exited, reap = _exit_notice(pid)
            self._await(exited, pid, logs)
            status, peak_kb = reap()
            os.close(exited)
            self.peak = max(self.peak, peak_kb * 1024)
            code = code or _exit_code(status)
        if not self._children.works:
            processes.kill([-self._group])
        self._group = 0
        self._tidy(logs)
        return code

    def _run_warm(
        self, command: str, variables: Mapping[str, str], arguments: Sequence[str], logs: Sequence[Log]
    ) -> int:
        pid, commands, statuses = self._warm or self._start_warm()
        exports = " ".join([f"{name}={quote(text)}" for name, text in variables.items()])
        script = f"export PWD {exports};set -euo pipefail -- {' '.join(map(quote, arguments))};eval -- {quote(command)}"
        with suppress(BrokenPipeError):
            os.write(commands, os.fsencode(script) + b"\0")
        self._await(statuses, pid, logs)
        status = os.read(statuses, 16)
        if not status:
            status = b"%d" % _exit_code(os.waitpid(pid, 0)[1])
            self.close()
        self._tidy(logs)
        return int(status)

    def _start_warm(self) -> tuple[int, int, int]:
        their_commands, commands = _high_pipe()
        statuses, their_statuses = _high_pipe()
        moves = [(their_commands, 3), (their_statuses, 4)]
        pid = self._spawn(self._bash, ["bash", "-c", _WARM_LOOP], self.environment, moves)
        os.close(their_commands)
        os.close(their_statuses)
        self._warm = (pid, commands, statuses)
        return self._warm

    def _await(self, finished: int, pid: int, logs: Sequence[Log]) -> None:
        events = select.poll()
        events.register(finished, select.POLLIN)
        if events.poll(5):  # most quick commands end here, having woken us only once
            return
        for reader in self._readers:
            events.register(reader, select.POLLIN)
        look_at = time.monotonic() + 0.1
        while True:
            for descriptor, _ in events.poll(100):
                if descriptor == finished:
                    return
                self._read(descriptor, logs)
            if time.monotonic() > look_at:
                look_at = time.monotonic() + 0.09
                if self.watch():
                    processes.kill([-(self._group or pid), *processes.family(pid)])

    def _read(self, reader: int, logs: Sequence[Log]) -> int:
        chunk = os.read(reader, 65536)
        logs[reader != self._readers[0]].add(chunk)
        return len(chunk)

    def _tidy(self, logs: Sequence[Log]) -> None:
        if self.strays():
            processes.kill_children(spare=self._warm[:1] if self._warm else ())
        for reader, _ in self._output.poll(0):
            while self._read(reader, logs) == 65536 and (reader, select.POLLIN) in self._output.poll(0):
                pass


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


def _exit_notice(pid: int) -> tuple[int, Callable[[], tuple[int, int]]]:
    """A descriptor that turns readable when the child exits, and a function for its status and peak memory."""

    def reap() -> tuple[int, int]:
        _, status, usage = os.wait4(pid, 0)
        return status, usage.ru_maxrss

    try:
        return os.pidfd_open(pid), reap
    except (AttributeError, OSError):  # before Linux 5.3
        from concurrent.futures import ThreadPoolExecutor

        exited, notice = os.pipe()
        waiter = ThreadPoolExecutor(1)
        outcome = waiter.submit(reap)
        outcome.add_done_callback(lambda _: os.close(notice))
        waiter.shutdown(wait=False)
        return exited, outcome.result
