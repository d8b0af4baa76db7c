"""One worker, as the supervisor sees it."""

from __future__ import annotations

import marshal
import os
from collections.abc import Hashable, Sequence

from roost.common.resources import Resources
from roost.protocol.rows import ATTEMPT, Result
from roost.runner.ipc.commands import FRAME, JoinStep, TakeTurn
from roost.runner.ipc.slot import Slot
from roost.runner.spawner import Child

_PIPE = 1 << 16  # bytes that one holds


class WorkerProcess:
    """It serves one step at a time. It holds a share of the allocation during a turn, and is idle otherwise."""

    def __init__(self, child: Child, kind: Hashable, slot: Slot) -> None:
        self.child = child
        self.kind = kind
        self.slot = slot
        self.gpus: Sequence[str] = ()
        self.share: Resources | None = None
        self.turn = TakeTurn(0)
        self.has_started = False  # whether its Python has proved able to run a worker
        self.has_joined = False  # whether it is ready in its present step
        self.deaths = (0, 0)  # an attempt, and how many workers have died under it
        self.waited = (0.0, 0.0)  # a clock, and the time spent suspended or at turnstiles since
        self.is_filling_pipe = False  # judged by the last read
        self._reported: int | None = None  # the last attempt that it finished in this turn
        self._unread = b""

    def join(self, command: JoinStep, gpus: Sequence[str]) -> None:
        self.gpus, self.has_joined = gpus, False
        self.child.send(command)

    def start_turn(self, turn: TakeTurn, share: Resources) -> None:
        """Its first task must be in its slot."""
        self._reported = None
        self.turn, self.share = turn, share
        self.child.send(turn)

    def attempt(self) -> int | None:
        """The one under way."""
        attempt = self.slot.token()[0]
        return attempt if self.share and attempt != self._reported else None

    def read(self) -> list[Result] | None:
        """None if it has died."""
        chunk = os.read(self.child.replies, _PIPE)
        if not chunk:
            return None
        data, start, results = self._unread + chunk, 0, []
        while start + FRAME.size <= len(data):
            end = start + FRAME.size + FRAME.unpack_from(data, start)[0]
            if end > len(data):
                break
            if end > start + FRAME.size:
                results.append(marshal.loads(data[start + FRAME.size : end]))
            elif self.has_joined:
                self.share = None
            else:
                self.has_started = self.has_joined = True
            start = end
        self._unread = data[start:]
        self.is_filling_pipe = len(chunk) > _PIPE // 2 or bool(self._unread)
        if results:
            self._reported = results[-1][0][ATTEMPT]
        return results
