"""A step's logs: one append-only file, in which each result says where its own are."""

from __future__ import annotations

import os
from pathlib import Path

from roost.store.ledger import Result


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
