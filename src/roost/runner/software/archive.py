"""Unpacking an environment, with nothing but the standard library.

An archive is a `Header` as a line of JSON, the environment's own libzstd, and then zstd frames, each after its sizes.
The frames hold a `Member` as a line of JSON and then its contents, and so on. Those that can't be shared with another
copy of the environment come first.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from roost.common.copying import reuse_freed_blocks
from roost.common.manifest import FILE, FOLDER, LINK

FRAME_SIZES = struct.Struct("<II")  # packed and unpacked
_DAMAGED = "its archive is damaged"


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


class _Stream:
    """Bytes that come in chunks, read without copying them on the way: that would cost as much as decompressing."""

    def __init__(self, chunks: Iterable[bytes | bytearray]) -> None:
        self._chunks = iter(chunks)
        self._chunk: bytes | bytearray = b""
        self._at = 0

    def parts(self, size: int) -> Iterator[memoryview]:
        while size:
            if not self._has_more():
                raise OSError(_DAMAGED)
            part = memoryview(self._chunk)[self._at : self._at + size]
            self._at, size = self._at + len(part), size - len(part)
            yield part

    def read(self, size: int) -> bytes:
        return b"".join(self.parts(size))

    def line(self) -> str:
        """Empty at the end."""
        line = b""
        while not line.endswith(b"\n") and self._has_more():
            line += self.read((self._chunk.find(b"\n", self._at) + 1 or len(self._chunk)) - self._at)
        return line.decode()

    def _has_more(self) -> bool:
        if self._at == len(self._chunk):
            self._chunk, self._at = next(self._chunks, b""), 0
        return bool(self._chunk)


def unpack(chunks: Iterable[bytes], prefix: str, skip_shareable: bool = False) -> None:
    """Make the folder `prefix`, which can't be moved afterwards."""
    reuse_freed_blocks()
    archive = _Stream(chunks)
    header = Header(*json.loads(archive.line()))
    _check_host(header, prefix)
    os.mkdir(prefix)
    zstd = _load_library(archive.read(header.library_size), f"{prefix}/libzstd.so")
    contents = _Stream(_frames(archive, zstd))
    while line := contents.line():
        member = Member(*json.loads(line))
        path = f"{prefix}/{member.path}"
        if member.kind == FOLDER:
            os.mkdir(path)
        elif member.kind == LINK:
            os.symlink(member.target.replace(header.prefix, prefix), path)
        elif member.has_prefix:
            data = relocated(contents.read(member.size), os.fsencode(header.prefix), os.fsencode(prefix))
            _write(path, member, [memoryview(data)])
        elif skip_shareable:
            return
        else:
            _write(path, member, contents.parts(member.size))


def _write(path: str, member: Member, parts: Iterable[memoryview]) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT, member.mode)
    try:
        for part in parts:
            while part:
                part = part[os.write(file, part) :]
        if not member.has_prefix:  # or bytecode with the old prefix in it could pass for this file's
            os.utime(file, (member.modified, member.modified))
    finally:
        os.close(file)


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


def _frames(archive: _Stream, zstd: ctypes.CDLL) -> Iterator[bytearray]:
    """The last frame is empty, so that an archive that was cut short can be told."""
    while True:
        packed_size, size = FRAME_SIZES.unpack(archive.read(FRAME_SIZES.size))
        if not size:
            return
        frame = bytearray(size)
        space = (ctypes.c_char * size).from_buffer(frame)
        if zstd.ZSTD_decompress(space, size, archive.read(packed_size), packed_size) != size:
            raise OSError(_DAMAGED)
        yield frame
