"""Reading the files that users write."""

from __future__ import annotations

from pathlib import Path

from roost.errors import RoostError


def read_bytes(path: Path, label: str, limit: int) -> bytes:
    """A file's contents, if it has at most `limit` bytes. An OSError is left to the caller, who knows the mend."""
    chunks, size = [], 0
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise RoostError(f"{label}: the file is larger than the limit of {limit >> 20:,} MiB. Split it.")
    return b"".join(chunks)


def read_text(path: Path, label: str, limit: int) -> str:
    try:
        return read_bytes(path, label, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise not_utf8(label, line) from None


def not_utf8(label: str, line: int) -> RoostError:
    return RoostError(f"{label}:{line}: this is not UTF-8 text. Save it as UTF-8.")
