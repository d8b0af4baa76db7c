"""The places that results are published to: a folder, or a URL."""

from __future__ import annotations

import importlib
import os
import posixpath
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from roost.steward.publish.record import stamp_here, stamp_of

_THREADS = 8
_CHUNK = 4 << 20
_ONE_CONNECTION = {"ftp", "sftp", "ssh"}
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "adl", "oci", "oss"}


def local_folder(destination: str, base: Path) -> Path | None:
    """None for a URL."""
    path = destination.removeprefix("file://")
    return None if re.match(r"(\w+::)*[\w+.-]+://", path) else base / os.path.expanduser(path)


def open_destination(destination: str, base: Path) -> Folder | Remote:
    folder = local_folder(destination, base)
    return Folder(folder) if folder else Remote(destination)


def _temporary_name() -> str:
    return f".roost-{secrets.token_hex(8)}.part"


class Folder:
    """Not fsspec's local filesystem, which loses modes and moves a file *into* a folder that has its name."""

    threads = _THREADS

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, source: Path, name: str) -> None:
        final = self._root / name
        final.parent.mkdir(parents=True, exist_ok=True)
        part = final.with_name(_temporary_name())
        part.touch(0o777 if source.stat().st_mode & 0o100 else 0o666, exist_ok=False)
        try:
            shutil.copyfile(source, part)
            part.replace(final)
        finally:
            part.unlink(missing_ok=True)

    def stamp(self, name: str) -> str | None:
        return stamp_here(self._root / name) if (self._root / name).is_file() else None

    def move(self, name: str, new_name: str) -> None:
        (self._root / new_name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # two steps may both be clearing away a retired one's files
            (self._root / name).replace(self._root / new_name)

    def remove_empty(self, name: str) -> None:
        (self._root / name).rmdir()


class Remote:
    """Uses only those methods of fsspec that take a name as it is; `put`, `copy` and `rm` expand globs."""

    def __init__(self, url: str) -> None:
        import fsspec

        protocol = url.partition("://")[0]
        self._xrootd = protocol == "root"
        self._query = ""
        if self._xrootd:
            _prepare_xrootd()
            url, mark, query = url.partition("?")
            self._query = mark + query  # a token, which goes after each name
        self._fs: Any
        self._fs, self._root = fsspec.core.url_to_fs(url, skip_instance_cache=True)  # the keys may have changed
        self.threads = 1 if protocol in _ONE_CONNECTION else _THREADS
        # The inherited `mv` copies and deletes. Object stores need neither: an upload appears whole or not at all.
        self._renames = type(self._fs).mv is not fsspec.AbstractFileSystem.mv and protocol not in _OBJECT_STORES
        self._made: set[str] = set()

    def put(self, source: Path, name: str) -> None:
        if self._xrootd and "?" in name:
            raise ValueError("XRootD can't store a name with a question mark in it")
        folder, leaf = posixpath.split(posixpath.join(self._root, name))
        if not self._renames:
            self._fs.put_file(str(source), posixpath.join(folder, leaf))
            return
        final, part, old = (
            posixpath.join(folder, n) + self._query for n in (leaf, _temporary_name(), _temporary_name())
        )
        if folder not in self._made:
            self._fs.makedirs(folder + self._query, exist_ok=True)
            self._made.add(folder)
        try:
            with open(source, "rb") as reader, self._fs.open(part, "wb") as writer:
                shutil.copyfileobj(reader, writer, _CHUNK)
            self._replace(part, final, old)
        except BaseException:
            with suppress(Exception):
                self._fs.rm_file(part)
            raise

    def stamp(self, name: str) -> str | None:
        """Not by `isfile`, which takes a server's failure to mean that the file has gone."""
        path = self._path(name)
        if self._xrootd and not self._fs.exists(path):  # its `info` has no error of its own for that
            return None
        try:
            found = self._fs.info(path)
        except FileNotFoundError:
            return None
        if found["type"] != "file":
            return None
        with self._fs.open(path, "rb", cache_type="none") as file:
            return stamp_of(file, found["size"])

    def move(self, name: str, new_name: str) -> None:
        if self._renames:
            folder = posixpath.dirname(new_name)
            self._fs.makedirs(self._path(folder), exist_ok=True)
            self._replace(self._path(name), self._path(new_name), self._path(f"{folder}/{_temporary_name()}"))
        else:
            self._fs.cp_file(self._path(name), self._path(new_name))
            self._fs.rm_file(self._path(name))

    def remove_empty(self, name: str) -> None:
        self._fs.invalidate_cache()
        if self._renames and not self._fs.ls(self._path(name)):
            self._fs.rmdir(self._path(name))

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name) + self._query

    def _replace(self, part: str, final: str, old: str) -> None:
        try:
            self._fs.mv(part, final)
        except Exception:
            # Some servers won't rename over a file. The old one is set aside until the new one is in place.
            if not (self._fs.isfile(final) and self._fs.isfile(part)):
                raise
            self._fs.mv(final, old)
            try:
                self._fs.mv(part, final)
            except BaseException:
                self._fs.mv(old, final)
                raise
            with suppress(Exception):
                self._fs.rm_file(old)


def _prepare_xrootd() -> None:
    """By default, XRootD calls a dead server for ten minutes, then shuns it for thirty. XRD_* variables still win."""
    try:
        importlib.import_module("fsspec_xrootd")
        client = importlib.import_module("XRootD.client")
    except ImportError:
        raise ImportError("root:// needs two more packages: pip install fsspec-xrootd xrootd") from None
    for setting, value in ("ConnectionRetry", 1), ("ConnectionWindow", 20), ("StreamErrorWindow", 1):
        client.EnvPutInt(setting, value)
