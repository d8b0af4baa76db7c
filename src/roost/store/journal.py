"""A step's append-only files: its journal, of one checksummed JSON record a line, and the logs that it points into."""

import json
import os
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from roost.errors import RoostError
from roost.files import replacing
from roost.store.ledger import Ledger
from roost.store.records import Notes, Record, Result, StartRecord, Tasks, carry_records, plan_record
from roost.store.signatures import parsed

FORMAT = 2

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def start_record(epoch: int, session: str) -> StartRecord:
    return {"is": "start", "format": FORMAT, "epoch": epoch, "session": session}


def line_of(record: Mapping[str, object]) -> bytes:
    text = _encode(record).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def records_in(lines: Iterable[bytes]) -> Iterator[Any]:
    """A torn or damaged line is passed over: at worst its tasks run again."""
    for line in lines:
        text = line[9:-1]
        if line[:9] == b"%08x " % zlib.crc32(text) and line.endswith(b"}\n"):
            yield json.loads(text)


def replay(path: Path) -> Ledger:
    return Reader(path).catch_up()


class Reader:
    """Follows a journal as it grows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._ledger, self._identity, self._position = Ledger(), (0, b""), 0

    def catch_up(self) -> Ledger:
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb", buffering=1 << 20) as file:
            identity = (os.fstat(file.fileno()).st_ino, file.read(8))  # inodes are soon reused
            if identity != self._identity:  # it has been compacted
                self._ledger, self._identity, self._position = Ledger(), identity, 0
            file.seek(self._position)
            for record in records_in(file):
                if record["is"] == "start" and record["format"] > FORMAT:
                    raise RoostError(f"{self._path} was written by a newer roost. Upgrade roost to read it.")
                self._ledger.apply(record)
                self._position = file.tell()
        return self._ledger


class Journal:
    """Only the holder of the step's lock opens one."""

    def __init__(self, path: Path) -> None:
        self.ledger = replay(path)
        self._path = path
        self._separator = b""
        self._open()

    def start(self, session: str) -> None:
        """Begin a steward's records."""
        is_new = session != self.ledger.session
        self.commit(start_record(self.ledger.epoch + 1, session))
        if is_new:
            self.shed_past()

    def shed_past(self) -> None:
        """Compact the journal if most of it is past. No task may be held, or have failed in this session."""
        ledger = self.ledger
        if ledger.is_mostly_past():
            _drop_past(ledger)
            with suppress(OSError), replacing(self._path, 0o600) as file:  # without room, it stays as it is
                file.writelines(map(line_of, _summary(ledger)))
                file.flush()
                os.fsync(file.fileno())
            self.close()
            self._open()

    def commit(self, record: Record) -> None:
        self.write([record])
        self.ledger.apply(record)

    def note(self, notes: Notes) -> None:
        """Commit those that have changed."""
        if changed := {name: value for name, value in notes.items() if self.ledger.notes.get(name) != value}:
            self.commit({"is": "note", "notes": cast(Notes, changed)})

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

    def _open(self) -> None:
        self._file = open(os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+b", buffering=0)  # noqa: SIM115
        size = self._file.seek(0, os.SEEK_END)
        torn = size and os.pread(self._file.fileno(), 1, size - 1) != b"\n"
        self._separator = b"~\n" if torn else b""  # spoils a torn line, even one that lacks only its end
        self._synced_at = time.monotonic()


def _drop_past(ledger: Ledger) -> None:
    """Keep only the definitions that are in use."""
    signatures = {*ledger.signatures, *(result.signature for result in ledger.results.values())}
    used = {parsed(signature).definition for signature in signatures}
    ledger.definitions = {digest: parts for digest, parts in ledger.definitions.items() if digest in used}
    ledger.weight = len(ledger.points) + len(ledger.results)


def _summary(ledger: Ledger) -> Iterator[Record]:
    """Records that rebuild a ledger as it is at the start of a session, when no attempt is under way."""
    yield start_record(ledger.epoch, ledger.session)
    signatures = ledger.signatures[0] if len(set(ledger.signatures)) == 1 else ledger.signatures
    tasks = Tasks(
        names=ledger.names, labels=ledger.labels, points=ledger.points, signatures=signatures, places=ledger.places
    )
    yield {**plan_record(ledger.planned_in, tasks, ledger.round_starts), "excluded": list(ledger.excluded.items())}
    yield from carry_records(ledger.results)
    yield {
        "is": "summary",
        "definitions": ledger.definitions,
        "notes": ledger.notes,
        "revision": ledger.revision,
        "tried": ledger.tried,
        "old_epoch": ledger.old_epoch,
    }


def append_logs(path: Path, data: bytes) -> int:
    """Returns where they begin."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        start = file.seek(0, os.SEEK_END)
        file.write(data)
    return start


def read_logs(path: Path, result: Result) -> tuple[bytes, bytes]:
    """Its standard output and error."""
    if not (result.stdout_size or result.stderr_size) or not path.exists():
        return b"", b""
    with path.open("rb") as file:
        file.seek(result.log_at)
        return file.read(result.stdout_size), file.read(result.stderr_size)
