"""A step's append-only journal: one checksummed JSON record a line."""

from __future__ import annotations

import json
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from roost.errors import RoostError
from roost.results.ledger import Ledger, Record

FORMAT = 1

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def line_of(record: Record) -> bytes:
    text = _encode(record).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def records_in(lines: Iterable[bytes]) -> Iterator[Record]:
    """A torn or damaged line is passed over: at worst its tasks run again."""
    for line in lines:
        text = line[9:-1]
        if line[:9] == b"%08x " % zlib.crc32(text) and line.endswith(b"}\n"):
            yield json.loads(text)


def replay(path: Path) -> Ledger:
    ledger = Ledger()
    catch_up(ledger, path, 0)
    return ledger


def catch_up(ledger: Ledger, path: Path, start: int) -> int:
    """Apply the records from an offset on. Returns where the last whole one ends."""
    try:
        file = path.open("rb", buffering=1 << 20)
    except (FileNotFoundError, NotADirectoryError):
        return start
    with file:
        file.seek(start)
        for record in records_in(file):
            if record["is"] == "start" and record["format"] > FORMAT:
                raise RoostError(f"{path} was written by a newer roost. Upgrade roost to read it.")
            ledger.apply(record)
            start = file.tell()
    return start


class Journal:
    """Only the holder of the step's lock opens one."""

    def __init__(self, path: Path) -> None:
        self.ledger = replay(path)
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+b", buffering=0)  # noqa: SIM115
        size = self._file.seek(0, os.SEEK_END)
        torn = size and os.pread(self._file.fileno(), 1, size - 1) != b"\n"
        self._separator = b"~\n" if torn else b""  # spoils a torn line for good, even one that lacks only its end
        self._synced_at = time.monotonic()

    def commit(self, record: Record) -> None:
        self.write([record])
        self.ledger.apply(record)

    def write(self, records: Iterable[Record]) -> None:
        """Append records that the ledger already has."""
        data = self._separator + b"".join(map(line_of, records))
        self._separator = b"~\n"
        while data:
            data = data[self._file.write(data) :]
        self._separator = b""
        if time.monotonic() > self._synced_at + 2:
            self.sync()

    def sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced_at = time.monotonic()

    def close(self) -> None:
        self._file.close()
