"""A `call` with `reuse`: it runs inside the worker, where its module stays from task to task."""

from __future__ import annotations

import ctypes
import os
import resource
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import invalidate_caches
from typing import Any

from roost.runner.host import processes
from roost.runner.host.changes import Openings
from roost.runner.host.descriptors import open_files
from roost.runner.work.calls.exiting import finish_writing
from roost.runner.work.calls.function import Function, failure_for
from roost.runner.work.calls.modules import SharedModules, load, locate
from roost.runner.work.logs import HEAD, TAIL, Log

_MEMORY_KEYS = (b"VmHWM:", b"VmRSS:")  # the peak, and what is held now


class ReusedCalls:
    """The worker's standard output and error are files, so that they survive a crash of the user's code.

    `digest` gives that of a file in the scratch folder, or None if there is no such file.
    """

    def __init__(self, paths: Sequence[str], targets: Sequence[str], digest: Callable[[str], str | None]) -> None:
        self._targets = targets
        self._digest = digest
        self._functions: dict[str, Function] = {}
        self._read_on_import: dict[str, dict[str, str | None]] = {}  # for each module, its files' digests
        self._files = [os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600) for path in paths]
        self._streams = (sys.stdout, sys.stderr)
        self._logs: Sequence[Log] = ()
        self._lock = threading.Lock()
        self._flush_c_streams = ctypes.CDLL(None).fflush
        self._pid = os.getpid()
        self._faults = self._resting_memory = 0
        for number, file in enumerate(self._files):
            os.dup2(file, 1 + number)
        sys.dont_write_bytecode = True
        threading.Thread(target=self._keep_files_small, daemon=True).start()

    def run(self, target: str, parameters: Mapping[str, Any], logs: Sequence[Log]) -> Any:
        self._logs = logs
        try:
            if self._modules.shared_names:
                self._modules.turn_to(target.rpartition(":")[0])
            return (self._functions.get(target) or self._load(target)).call(parameters)
        except BaseException as error:
            raise failure_for(error, self._streams[1]) from None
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
            for file in self._files:
                if size := os.lseek(file, 0, os.SEEK_END):
                    logs[self._files.index(file)].add_file(file, size)
                    os.ftruncate(file, 0)

    def flush_files(self, folders: tuple[str, ...]) -> None:
        """Those in these folders that the call has left open."""
        written = [file for file in open_files(self._pid) if file.is_file and file.for_writing]
        if descriptors := {file.descriptor for file in written if file.path.startswith(folders)}:
            finish_writing(descriptors)

    def take_peak(self) -> int:
        """The most bytes that this process has held since it was last asked."""
        usage = resource.getrusage(resource.RUSAGE_SELF)
        faults = usage.ru_minflt + usage.ru_majflt
        if faults == self._faults:  # it can't have grown, and /proc would cost more than a quick call
            return self._resting_memory
        self._faults = faults
        status = processes.read_proc("self/status")
        peak, self._resting_memory = (int(status.partition(key)[2].split(None, 1)[0]) << 10 for key in _MEMORY_KEYS)
        if peak > self._resting_memory:
            with suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
                file.write(b"5")  # resets the peak
        return peak

    def check_files(self, target: str) -> None:
        """Have the module imported again if a file that it read on import is now different."""
        files = self._read_on_import.get(target.rpartition(":")[0], {})
        if any(self._digest(path) != digest for path, digest in files.items()):
            self._forget()

    def on_inputs_replaced(self, paths: Sequence[str]) -> None:
        """A function may have imported some of them since its module was."""
        sources = [path for path in paths if path.endswith(".py")]
        if sources:
            invalidate_caches()
            if self._modules.has_imported(sources):
                self._forget()

    @cached_property
    def _modules(self) -> SharedModules:
        """Made once the inputs are in place."""
        return SharedModules(target.rpartition(":")[0] for target in self._targets)

    def _forget(self) -> None:
        self._modules.forget()
        self._functions.clear()
        self._read_on_import.clear()

    def _load(self, target: str) -> Function:
        where, _, name = target.rpartition(":")
        if where not in self._modules.loaded:
            invalidate_caches()
            with Openings(os.getcwd()) as openings:
                try:
                    self._modules.loaded[where] = load(locate(where))
                finally:  # the helpers of a module that fails stay imported
                    opened = openings.take()
                    read = openings.files if opened is None else opened
                    self._read_on_import.setdefault(where, {}).update({path: self._digest(path) for path in read})
        self._functions[target] = Function(getattr(self._modules.loaded[where], name))
        return self._functions[target]

    def _keep_files_small(self) -> None:
        while True:
            time.sleep(0.5)
            with self._lock:
                for file, log in zip(self._files, self._logs):
                    if (size := os.fstat(file).st_size) > 8 * (HEAD + TAIL):
                        log.add_file(file, size)
                        os.ftruncate(file, 0)
