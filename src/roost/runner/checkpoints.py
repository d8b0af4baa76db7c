"""Carrying one step's checkpoints between the submit side and a folder that its workers use.

There, ATTEMPT.in is the archive that a task starts from, and ATTEMPT.out is the newest that it has saved. Each gets
its name only when it is whole. An empty ATTEMPT.in stands for a damaged one, and ATTEMPT.error says why none came.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from roost.common.copying import overlapped
from roost.common.folders import remove
from roost.common.manifest import read_blocks
from roost.protocol.orders import Bunch
from roost.protocol.reports import CHECKPOINT, OutputPiece, Saved
from roost.runner.background import BackgroundThread

FOLDER = "checkpoints"  # within the step's


class Part(NamedTuple):
    piece: OutputPiece
    data: bytes
    saved: Saved | None  # with a checkpoint's last piece


class CheckpointCarrier:
    """`fetch` reads a blob from a folder on the submit side. `unfinished` has the attempts that still matter."""

    def __init__(self, step_folder: str, fetch: Callable[[str, str], bytes], unfinished: Container[int]) -> None:
        self._folder = f"{step_folder}/{FOLDER}"
        self._fetch = fetch
        self._unfinished = unfinished
        self._thread = BackgroundThread()
        self._upload: Iterator[Part] = iter(())
        self.is_sending = True  # a wave sends only its last checkpoints, as its mail waits on the host until it ends
        self.is_leaving = False
        os.mkdir(self._folder)

    def bring(self, bunch: Bunch) -> None:
        for attempt, details in enumerate(bunch.details, bunch.first):
            if details and "checkpoint" in details:
                self._thread.add(partial(self._download, attempt, *details["checkpoint"]))

    def has_news(self) -> bool:
        return bool(self._waiting())

    def next_part(self) -> Part | None:
        """Called in the mail thread."""
        while (part := next(self._upload, None)) is None and (waiting := self._waiting()):
            self._upload = self._parts(waiting[0])
        return part

    def _waiting(self) -> list[int]:
        """The attempts that have a checkpoint to send, the longest waiting first."""
        if self.is_sending or self.is_leaving:
            with suppress(FileNotFoundError):  # the step has been closed, or the other thread has taken one
                names = [name for name in os.listdir(self._folder) if name.endswith(".out")]
                names.sort(key=lambda name: os.path.getmtime(f"{self._folder}/{name}"))
                return [int(name.partition(".")[0]) for name in names]
        return []

    def _parts(self, attempt: int) -> Iterator[Part]:
        path, blobs = f"{self._folder}/{attempt}", []
        with suppress(FileNotFoundError):  # its task has ended
            os.rename(f"{path}.out", f"{path}.sending")
            size = os.path.getsize(f"{path}.sending")
            for start, data, digest in read_blocks(f"{path}.sending", size):
                if attempt not in self._unfinished or (self.is_leaving and os.path.exists(f"{path}.out")):
                    break  # what time is left goes to the newer one
                blobs.append(digest)
                saved = Saved(attempt, blobs) if start + len(data) == size else None
                yield Part(OutputPiece(attempt, CHECKPOINT, start, len(data)), data, saved)
            os.unlink(f"{path}.sending")

    def _download(self, attempt: int, folder: str, blobs: Sequence[str]) -> None:
        path = f"{self._folder}/{attempt}"
        try:
            with open(f"{path}.coming", "wb") as file:
                for data in overlapped(partial(self._sound_blob, folder), blobs):
                    if data is None or attempt not in self._unfinished:
                        file.truncate(0)
                        break
                    file.write(data)
            os.rename(f"{path}.coming", f"{path}.in")
        except OSError as error:
            with suppress(OSError):
                remove(f"{path}.coming")
                os.symlink(str(error), f"{path}.error")  # unlike a file, a link appears whole

    def _sound_blob(self, folder: str, name: str) -> bytes | None:
        import hashlib

        with suppress(FileNotFoundError):
            data = self._fetch(folder, name)
            return data if hashlib.sha256(data).hexdigest() == name else None
        return None
