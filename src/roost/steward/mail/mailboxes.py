"""The steward's end of a run's mailboxes, which are files in one folder."""

import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from roost.common.copying import reuse_freed_blocks
from roost.files import read_json, write_json
from roost.protocol.config import RunnerConfig
from roost.protocol.envelope import Damaged, seal
from roost.protocol.mailbox import CANCELLED, LINE_WANTED, Heartbeat, LocalFiles, Mailbox, deliver
from roost.protocol.orders import Order, encode_orders
from roost.steward.mail.lines import Lines
from roost.store.layout import Layout

_MESSAGE_NAME = re.compile(r"(\w{1,32})\.(\d{9})", re.ASCII).fullmatch
_BYTES_A_TURN = 64 << 20
_LARGEST_MESSAGE = 1 << 30


class Mailboxes:
    def __init__(self, layout: Layout) -> None:
        reuse_freed_blocks()
        self.folder = layout.mail
        self.epoch = 0  # it puts this steward's messages after any earlier one's
        self._jobs = layout.jobs
        self._up = f"{layout.mail}/up"
        self._files = LocalFiles()
        self._lines = Lines(layout.mail)
        self._sent = 0
        self._expected: dict[str, int] = {}
        self._gaps: set[str] = set()
        self._read: list[str] = []
        self._heard: set[str] = set()  # runners, since the last heartbeat
        self._heard_before: set[str] = set()
        self._closed = threading.Event()

    def session(self) -> str | None:
        """The one that the mailboxes were made for."""
        with suppress(FileNotFoundError, Damaged):
            return Mailbox(self._files, str(self.folder), "").config().session
        return None

    def create(self, config: RunnerConfig) -> None:
        for folder in (self._up, self.folder / "down", self._jobs):
            os.makedirs(folder, exist_ok=True)
        self._beat()
        deliver(self._files, str(self.folder), "config", seal(config))

    def take_over(self, heartbeat: float) -> bool:
        """Become the mailboxes' steward. Returns whether there was one before."""
        last = read_json(self.folder / "epoch") or 0
        self.epoch = max(last + 1, time.time_ns() // 10**6)  # the clock, in case a power cut took the file
        write_json(self.folder / "epoch", self.epoch)
        threading.Thread(target=self._keep_beating, args=(heartbeat,), daemon=True).start()
        return bool(last)

    def close(self) -> None:
        self._closed.set()
        self._lines.close()

    def announce_cancel(self) -> None:
        """Before the run's jobs are removed, so that only tasks with checkpoints are waited for."""
        with suppress(OSError):
            deliver(self._files, str(self.folder), CANCELLED, b"!")

    def runners(self) -> list[str]:
        """All that have been written to."""
        return os.listdir(self.folder / "down")

    def send(self, runner: str, orders: Sequence[Order], root: Path | None = None) -> None:
        folder = f"{root or self.folder}/down/{runner}"
        with suppress(FileExistsError):
            os.mkdir(folder)
        self._sent += 1
        deliver(self._files, folder, f"{self.epoch:015}.{self._sent:012}", seal(encode_orders(orders)))

    def pack_wave(self, runner: str, orders: Sequence[Order], blobs: Iterable[Path]) -> None:
        """A copy of the mailboxes for one job, holding just its orders and the blobs that it needs."""
        root = self._jobs / runner / "mail"
        for folder in ("up", "down", "blobs"):
            (root / folder).mkdir(parents=True)
        self.send(runner, orders, root)
        (root / "config").symlink_to(self.folder / "config")
        for name, blob in {blob.name: blob for blob in blobs}.items():
            (root / "blobs" / name).symlink_to(blob)

    def unread(self) -> Iterator[tuple[str, bytes]]:
        """Each runner's messages in order. They stay in the box until `discard_read`."""
        try:
            names = sorted(os.listdir(self._up))
        except FileNotFoundError:
            return
        for name in names:
            if self.epoch and name.endswith(LINE_WANTED) and not name.startswith("."):  # only a steward has an epoch
                self._lines.answer(Path(self._up, name))
        budget, waiting = _BYTES_A_TURN, set()
        for found in filter(None, map(_MESSAGE_NAME, names)):
            name, runner, number = found[0], found[1], int(found[2])
            # A listing can show a new name and miss the one before; the next listing won't.
            if number > self._expected.get(runner, 0) and name not in self._gaps:
                self._gaps.add(name)
                waiting.add(runner)
            if runner in waiting or budget < 0:
                continue
            with open(f"{self._up}/{name}", "rb") as file:
                data = file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_MESSAGE))
            budget -= len(data)
            self._gaps.discard(name)
            self._expected[runner] = max(number + 1, self._expected.get(runner, 0))
            self._read.append(name)
            self._heard.add(runner)
            yield runner, data

    def is_empty(self) -> bool:
        return not os.path.isdir(self._up) or not any(map(_MESSAGE_NAME, os.listdir(self._up)))

    def discard_read(self) -> None:
        while self._read:
            with suppress(FileNotFoundError):
                os.unlink(f"{self._up}/{self._read.pop()}")

    def _beat(self) -> None:
        heartbeat = Heartbeat(os.urandom(8).hex().encode(), max(len(self._heard), len(self._heard_before)))
        self._heard_before, self._heard = self._heard, set()
        deliver(self._files, str(self.folder), "heartbeat", heartbeat.encoded())

    def _keep_beating(self, period: float) -> None:
        while not self._closed.wait(period):
            with suppress(OSError):
                self._beat()
