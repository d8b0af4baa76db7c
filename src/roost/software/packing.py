"""Writing a built environment as the archive that hosts unpack, and its Python alone for hosts that have none."""

import json
import mmap
import os
import re
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path

import zstandard

from roost.common.manifest import FILE, FOLDER, LINK
from roost.runner.software.archive import FRAME_SIZES, Header, Member

BUILD_CORES = min(os.cpu_count() or 1, 4)  # the access point is shared

_FRAME = 8 << 20
_LEVEL = 6
_RUNNERS_LIBRARIES = re.compile(r"lib/lib(python3|z|ffi|ssl|crypto|gcc_s|zstd|bz2|lzma|expat)\b[^/]*(?<=\.so)[.\d]*")
_STANDARD_LIBRARY = re.compile(
    r"lib/python3\.\d+t?/(?!(site-packages|test|idlelib|ensurepip|tkinter|pydoc_data|config-[^/]*)/).*\.(py|so)"
)
_OLDEST_RUNNER = 9  # of Python 3


def pack(prefix: Path, glibc: str, target: Path) -> int:
    """Returns the size that it unpacks to."""
    members = sorted(_members(str(prefix), ""), key=lambda member: member.is_shareable)
    library = (prefix / "lib/libzstd.so.1").read_bytes()
    compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True, threads=BUILD_CORES)
    with target.open("wb") as file:
        file.write(_line(Header(str(prefix), os.uname().machine, glibc, len(library))) + library)
        for frame in _in_frames(prefix, members):
            packed = compressor.compress(frame)
            file.write(FRAME_SIZES.pack(len(packed), len(frame)) + packed)
        file.write(FRAME_SIZES.pack(0, 0))
    return sum(member.size for member in members)


def pack_python(prefix: Path, target: Path) -> None:
    """What a runner needs of the environment, for `tar` to unpack. Nothing is written if its Python is too old."""
    python = (prefix / "bin/python3").resolve()
    version = re.fullmatch(r"python3\.(\d+)t?", python.name)
    if not version or int(version[1]) < _OLDEST_RUNNER:
        return
    needs_libpython = _mentions(str(python), "libpython3")  # most have it built in
    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        archive.add(python, "bin/python3")
        for path in sorted(prefix.glob("lib/**/*")):
            name = str(path.relative_to(prefix))
            if name.startswith("lib/libpython") and not needs_libpython:
                continue
            if _RUNNERS_LIBRARIES.fullmatch(name) or _STANDARD_LIBRARY.fullmatch(name):
                archive.add(path, name)


def _line(fields: Header | Member) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def _members(prefix: str, inside: str) -> Iterator[Member]:
    for name in sorted(os.listdir(f"{prefix}/{inside}")):
        path = inside + name
        found = os.lstat(f"{prefix}/{path}")
        if stat.S_ISLNK(found.st_mode):
            yield Member(path, LINK, target=os.readlink(f"{prefix}/{path}"))
        elif stat.S_ISDIR(found.st_mode):
            yield Member(path, FOLDER)
            yield from _members(prefix, f"{path}/")
        elif stat.S_ISREG(found.st_mode):
            # Python ignores the path in bytecode, whose strings can't be padded.
            has_prefix = bool(found.st_size) and not name.endswith(".pyc") and _mentions(f"{prefix}/{path}", prefix)
            yield Member(path, FILE, found.st_mode & 0o777, found.st_size, int(found.st_mtime), has_prefix=has_prefix)


def _mentions(path: str, text: str) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(os.fsencode(text)) >= 0


def _in_frames(prefix: Path, members: list[Member]) -> Iterator[bytes]:
    pending = bytearray()
    for member in members:
        pending += _line(member)
        if member.kind != FILE:
            continue
        with (prefix / member.path).open("rb") as file:
            while data := file.read(_FRAME):
                pending += data
                if len(pending) >= _FRAME:
                    yield bytes(pending)
                    pending.clear()
    if pending:
        yield bytes(pending)
