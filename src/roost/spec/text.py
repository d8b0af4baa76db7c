"""Reading the text files that users write."""

from __future__ import annotations

from pathlib import Path

from roost.errors import RoostError


def read_text(path: Path, label: str, limit: int) -> str:
    """A file's text, if it has at most `limit` bytes. An OSError is left to the caller, who knows the mend."""
    data = bytearray()
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            data += chunk
            if len(data) > limit:
                raise RoostError(f"{label}: the file is larger than the limit of {limit >> 20:,} MiB. Split it.")
    return decode(data, label)


def decode(data: bytes | bytearray, label: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise not_utf8(label, line) from None


def not_utf8(label: str, line: int) -> RoostError:
    return RoostError(f'{label}:{line}: this is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").')
