"""Unpacking an environment, with nothing but the standard library.

An archive is a `Header` as a line of JSON, the environment's own libzstd, and then zstd frames, each after its sizes.
The frames hold a `Member` as a line of JSON and then its contents, and so on. Those that can't be shared with another
copy of the environment come first.
"""

from __future__ import annotations

import ctypes
import io
import json
import os
import re
import struct
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

from roost.common.manifest import FILE, FOLDER, LINK

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FRAME_SIZES = struct.Struct("<II")  # packed and unpacked
_CHUNK = 1 << 20


class Header(NamedTuple):
    prefix: str  # where it was built, which is longer than anywhere that it will be put
    machine: str
    glibc: str  # the oldest that it works with
    library_size: int


class Member(NamedTuple):
    path: str
    kind: str
    mode: int = 0
    size: int = 0
    modified: int = 0  # seconds; Python's bytecode is only used if its source keeps its date
    target: str = ""  # of a link
    has_prefix: bool = False

    @property
    def is_shareable(self) -> bool:
        return self.kind == FILE and not self.has_prefix


class Chunks(io.RawIOBase):
    """A file whose contents come from an iterator."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        space = memoryview(buffer)
        size = min(len(space), len(self._rest))
        space[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def unpack(archive: IO[bytes], prefix: str, skip_shareable: bool = False) -> None:
    """Make the folder `prefix`, which can't be moved afterwards."""
    header = Header(*json.loads(archive.readline()))
    _check_host(header, prefix)
    os.mkdir(prefix)
    zstd = _load_library(archive.read(header.library_size), f"{prefix}/libzstd.so")
    contents = io.BufferedReader(Chunks(_frames(archive, zstd)), _CHUNK)
    while line := contents.readline():
        member = Member(*json.loads(line))
        path = f"{prefix}/{member.path}"
        if member.kind == FOLDER:
            os.mkdir(path)
        elif member.kind == LINK:
            os.symlink(member.target.replace(header.prefix, prefix), path)
        elif member.has_prefix:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, member.mode), "wb") as file:
                file.write(relocated(contents.read(member.size), os.fsencode(header.prefix), os.fsencode(prefix)))
        elif skip_shareable:
            return
        else:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, member.mode), "wb") as file:
                for start in range(0, member.size, _CHUNK):
                    file.write(contents.read(min(_CHUNK, member.size - start)))
            os.utime(path, (member.modified, member.modified))


def relocated(data: bytes, old: bytes, new: bytes) -> bytes:
    """In a binary file, each C string is padded so that nothing moves."""
    if b"\0" not in data:
        return data.replace(old, new)
    return re.sub(re.escape(old) + b"[^\0]*", lambda text: text[0].replace(old, new).ljust(len(text[0]), b"\0"), data)


def _check_host(header: Header, prefix: str) -> None:
    if os.uname().machine != header.machine:
        raise OSError(f"it is for {header.machine}, and this host is {os.uname().machine}")
    glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    if list(map(int, glibc.split("."))) < list(map(int, header.glibc.split("."))):
        raise OSError(f"it needs glibc {header.glibc}, and this host has {glibc}")
    if len(os.fsencode(prefix)) > len(os.fsencode(header.prefix)):
        raise OSError(f"the path {prefix} is too long for it. Choose a shorter cache_dir")


def _load_library(contents: bytes, path: str) -> ctypes.CDLL:
    with open(path, "wb") as file:
        file.write(contents)
    zstd = ctypes.CDLL(path)
    os.unlink(path)
    zstd.ZSTD_decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    zstd.ZSTD_decompress.restype = ctypes.c_size_t
    return zstd


def _frames(archive: IO[bytes], zstd: ctypes.CDLL) -> Iterator[bytes]:
    """The last frame is empty, so that an archive that was cut short can be told."""
    space = ctypes.create_string_buffer(0)
    while len(sizes := archive.read(FRAME_SIZES.size)) == FRAME_SIZES.size:
        packed_size, size = FRAME_SIZES.unpack(sizes)
        if not size:
            return
        if size > len(space):
            space = ctypes.create_string_buffer(size)
        packed = archive.read(packed_size)
        if zstd.ZSTD_decompress(space, size, packed, len(packed)) != size:
            break
        yield ctypes.string_at(space, size)
    raise OSError("its archive is damaged")
