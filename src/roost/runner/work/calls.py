"""Running a `call` stage inside the worker, which is thereby the warm interpreter."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from roost.common.failure import EXCEPTION, Failure
from roost.runner.work.logs import HEAD, TAIL, Log
from roost.runner.work.modules import Modules


def _parameters_named(function: Callable[..., Any]) -> frozenset[str] | None:
    """None if it takes any."""
    import inspect

    parameters = inspect.signature(function).parameters
    return None if any(each.kind == each.VAR_KEYWORD for each in parameters.values()) else frozenset(parameters)


class Calls:
    """The worker's standard output and error are files, so that they survive a crash of the user's code."""

    def __init__(self, paths: Sequence[str], targets: Sequence[str]) -> None:
        self._targets = targets
        self._functions: dict[str, tuple[Callable[..., Any], frozenset[str] | None]] = {}
        self._files = [os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600) for path in paths]
        self._streams = (sys.stdout, sys.stderr)
        self._logs: Sequence[Log] = ()
        self._lock = threading.Lock()
        self._flush_c_streams = ctypes.CDLL(None).fflush
        self._pid = os.getpid()
        for number, file in enumerate(self._files):
            os.dup2(file, 1 + number)
        sys.dont_write_bytecode = True
        threading.Thread(target=self._keep_files_small, daemon=True).start()

    def run(self, target: str, parameters: Mapping[str, Any], logs: Sequence[Log]) -> Any:
        self._logs = logs
        try:
            if self._modules.shared_names:
                self._modules.turn_to(target.rpartition(":")[0])
            function, names = self._functions.get(target) or self._load(target)
            if names is None or names.issuperset(parameters):
                return function(**parameters)
            return function(**{name: parameters[name] for name in names.intersection(parameters)})
        except BaseException as error:
            import traceback

            below_us = error.__traceback__.tb_next if error.__traceback__ else None
            traceback.print_exception(type(error), error, below_us, file=self._streams[1])
            code = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
            message = f"{type(error).__name__}: {error}"[:500].encode(errors="backslashreplace").decode()
            raise Failure(EXCEPTION, message, code) from None
        finally:
            if os.getpid() != self._pid:
                os._exit(0)  # a fork of the user's must not go on to take tasks
            self.collect(logs)

    def collect(self, logs: Sequence[Log]) -> None:
        """Move what has been printed into the logs."""
        sys.stdout, sys.stderr = self._streams
        sys.stdout.flush()
        sys.stderr.flush()
        self._flush_c_streams(None)
        with self._lock:
            for file, log in zip(self._files, logs):
                if size := os.lseek(file, 0, os.SEEK_END):
                    self._move(file, size, log)

    def on_new_inputs(self, replaced: Sequence[str]) -> None:
        """A task's own inputs may include modules, of which the last task had other versions."""
        sources = [path for path in replaced if path.endswith(".py")]
        if sources and self._modules.forget(sources):
            self._functions.clear()

    @cached_property
    def _modules(self) -> Modules:
        """Made once the inputs are in place."""
        return Modules(target.rpartition(":")[0] for target in self._targets)

    def _load(self, target: str) -> tuple[Callable[..., Any], frozenset[str] | None]:
        path, _, name = target.rpartition(":")
        function = getattr(self._modules.load(path), name)
        self._functions[target] = (function, _parameters_named(function))
        return self._functions[target]

    @staticmethod
    def _move(file: int, size: int, log: Log) -> None:
        log.add(os.pread(file, min(size, HEAD), 0))
        rest = max(HEAD, size - TAIL)
        if rest > HEAD:
            log.skip(rest - HEAD)
        if size > HEAD:
            log.add(os.pread(file, TAIL, rest))
        os.ftruncate(file, 0)

    def _keep_files_small(self) -> None:
        while True:
            time.sleep(0.5)
            with self._lock:
                for file, log in zip(self._files, self._logs):
                    if (size := os.fstat(file).st_size) > 8 * (HEAD + TAIL):
                        self._move(file, size, log)
