"""Sending messages to runners, collecting theirs, and showing them that the steward lives."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from roost.protocol.mailbox import LocalFiles, deliver
from roost.protocol.messages import Message, seal, unseal
from roost.store.layout import StepLayout

_LETTER = re.compile(r"(\w{1,32})\.(\d{9})", re.ASCII).fullmatch
_BYTES_A_ROUND = 64 << 20
_LARGEST_MESSAGE = 1 << 30


class PostOffice:
    def __init__(self, layout: StepLayout, epoch: int) -> None:
        self.folder = layout.mail
        self._layout = layout
        self._epoch = epoch
        self._up = f"{layout.mail}/up"
        self._files = LocalFiles()
        self._sent = 0
        self._expected: dict[str, int] = {}
        self._gaps: set[str] = set()
        self._read: list[str] = []
        self._closed = threading.Event()

    def open(self, config: Message, heartbeat: float) -> Message:
        """Returns the config in force: runners that are being adopted already have one."""
        for folder in (self._up, self.folder / "down", self._layout.staging, self._layout.jobs, self._layout.follow):
            os.makedirs(folder, exist_ok=True)
        try:
            config = unseal(self._files.get(f"{self.folder}/config"))[0]
        except (FileNotFoundError, ValueError):
            deliver(self._files, str(self.folder), "config", seal(config))
        self._flash()
        threading.Thread(target=self._shine, args=(heartbeat,), daemon=True).start()
        return config

    def close(self) -> None:
        self._closed.set()

    def runners(self) -> list[str]:
        """All that earlier stewards wrote to."""
        return os.listdir(self.folder / "down")

    def send(self, runner: str, message: Message, root: Path | None = None) -> None:
        folder = f"{root or self.folder}/down/{runner}"
        os.makedirs(folder, exist_ok=True)
        self._sent += 1
        deliver(self._files, folder, f"{self._epoch:06}.{self._sent:012}", seal(message))

    def pack_wave(self, runner: str, bunch: Message, blobs: Iterable[Path]) -> None:
        """A copy of the mailboxes for one job, holding just its bunch and the blobs that it needs."""
        root = self._layout.jobs / runner / "mail"
        self.send(runner, bunch, root)
        for folder in ("up", "blobs"):
            (root / folder).mkdir()
        (root / "config").symlink_to(self.folder / "config")
        for blob in blobs:
            (root / "blobs" / blob.name).symlink_to(blob)

    def letters(self) -> Iterator[tuple[str, bytes]]:
        """Each runner's messages in order. They stay in the box until `discard_read`."""
        try:
            names = sorted(os.listdir(self._up))
        except FileNotFoundError:
            return
        budget, waiting = _BYTES_A_ROUND, set()
        for letter in filter(None, map(_LETTER, names)):
            runner, number = letter[1], int(letter[2])
            # A listing can show a new name and miss the one before; the next listing won't.
            if number > self._expected.get(runner, 0) and letter[0] not in self._gaps:
                self._gaps.add(letter[0])
                waiting.add(runner)
            if runner in waiting or budget < 0:
                continue
            with open(f"{self._up}/{letter[0]}", "rb") as file:
                data = file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_MESSAGE))
            budget -= len(data)
            self._gaps.discard(letter[0])
            self._expected[runner] = max(number + 1, self._expected.get(runner, 0))
            self._read.append(letter[0])
            yield runner, data

    def is_empty(self) -> bool:
        return not os.path.isdir(self._up) or not any(map(_LETTER, os.listdir(self._up)))

    def discard_read(self) -> None:
        while self._read:
            with suppress(FileNotFoundError):
                os.unlink(f"{self._up}/{self._read.pop()}")

    def _flash(self) -> None:
        deliver(self._files, str(self.folder), "beacon", os.urandom(8))

    def _shine(self, period: float) -> None:
        while not self._closed.wait(period):
            with suppress(OSError):
                self._flash()
