"""The few bytes of memory that a worker shares with its supervisor, which outlive the worker's crash."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Sequence

from roost.common import failure
from roost.runner.host import processes

TOKEN = struct.Struct("<QQQ")  # attempt, and the offset and length of its task in the spool
MOST_SERVERS = 8  # fork servers that a worker keeps

_CLOCK_AT = 24  # a double
_VERDICT = struct.Struct("<dB")
_VERDICT_AT = 32
_STOPPING_AT = 41
_PEAK = struct.Struct("<dQ")
_PEAK_AT = 48
_STAGE = struct.Struct("<I?")
_STAGE_AT = 64
_SERVERS = struct.Struct(f"<{MOST_SERVERS}I")
_SERVERS_AT = 72
_WORKER = struct.Struct("<I")
_WORKER_AT = _SERVERS_AT + _SERVERS.size
_SIZE = _WORKER_AT + _WORKER.size
_VERDICTS = (failure.TIMEOUT, failure.MEMORY, failure.INTERRUPTED)


class Slot:
    """A verdict or a peak quotes the clock that it is about, so one that comes late can't hit the next task."""

    def __init__(self, folder: str, number: int) -> None:
        self.number = number
        self.folder = f"{folder}/{number}"
        self.saved_task = f"{self.folder}/saved-task"
        self.worker_log = f"{self.folder}/worker.log"
        self.call_logs = (f"{self.folder}/stdout", f"{self.folder}/stderr")
        os.makedirs(self.folder, exist_ok=True)
        descriptor = os.open(f"{self.folder}/slot", os.O_RDWR | os.O_CREAT, 0o600)
        if not os.fstat(descriptor).st_size:
            os.write(descriptor, bytes(_SIZE))
        self._memory = mmap.mmap(descriptor, _SIZE)
        os.close(descriptor)
        # The kernel writes a token straight in here, so no crash can lose one.
        self.token_buffer = [memoryview(self._memory)[: TOKEN.size]]
        self._clock = memoryview(self._memory)[_CLOCK_AT:_VERDICT_AT].cast("d")

    def token(self) -> tuple[int, int, int]:
        return TOKEN.unpack_from(self._memory)

    def clock(self) -> float:
        """When the task's time allowance began, or 0 between tasks."""
        return self._clock[0]

    def set_clock(self, now: float) -> None:
        self._clock[0] = now

    def stage(self) -> int:
        return int(_STAGE.unpack_from(self._memory, _STAGE_AT)[0])

    def calling(self) -> bool:
        """Whether the user's Python is running inside the worker."""
        return bool(_STAGE.unpack_from(self._memory, _STAGE_AT)[1])

    def enter(self, stage: int, calling: bool) -> None:
        _STAGE.pack_into(self._memory, _STAGE_AT, stage, calling)

    def set_servers(self, pids: Sequence[int]) -> None:
        _SERVERS.pack_into(self._memory, _SERVERS_AT, *pids, *[0] * (MOST_SERVERS - len(pids)))

    def set_worker(self, pid: int) -> None:
        """In a container, the worker is a descendant of the process that the supervisor started."""
        _WORKER.pack_into(self._memory, _WORKER_AT, pid)

    def task_processes(self) -> list[int]:
        """Those whose memory is the task's: not the fork servers, nor the worker unless a call runs inside it."""
        (worker,) = _WORKER.unpack_from(self._memory, _WORKER_AT)
        others = set(_SERVERS.unpack_from(self._memory, _SERVERS_AT))
        if not self.calling():
            others.add(worker)
        return [pid for pid in processes.family(worker) if pid not in others]

    def verdict(self) -> str | None:
        clock, code = _VERDICT.unpack_from(self._memory, _VERDICT_AT)
        return _VERDICTS[code] if clock and clock == self.clock() else None

    def condemn(self, clock: float, kind: str) -> None:
        _VERDICT.pack_into(self._memory, _VERDICT_AT, clock, _VERDICTS.index(kind))

    def is_stopping(self) -> bool:
        """Whether the runner has been told to stop."""
        return bool(self._memory[_STOPPING_AT])

    def tell_to_stop(self) -> None:
        self._memory[_STOPPING_AT] = True

    def peak(self, since: float) -> int:
        clock, size = _PEAK.unpack_from(self._memory, _PEAK_AT)
        return int(size) if clock >= since else 0

    def weigh(self, clock: float, size: int) -> None:
        _PEAK.pack_into(self._memory, _PEAK_AT, clock, max(size, self.peak(clock)))
