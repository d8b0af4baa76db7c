"""Copying results to a folder or a URL."""

from __future__ import annotations

import importlib
import os
import posixpath
import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from roost.errors import StepFailed

PAUSES = (0.5, 2.0)  # between tries of one file
_THREADS = 8
_CHUNK = 4 << 20
_ONE_CONNECTION = {"ftp", "sftp", "ssh"}
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "adl", "oci", "oss"}


def publish(results: Path, files: Iterable[str], destination: str, base: Path) -> int:
    """Copy each results/FILE to destination/FILE, replacing but never deleting. Returns how many were copied."""
    names = list(dict.fromkeys(_expanded(results, files)))
    try:
        target = _target(destination, base)
    except Exception as error:  # each filesystem has errors of its own
        raise _failure("", destination, error) from None
    remaining = iter(names)
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set() and (name := next(remaining, None)) is not None:
            try:
                _persist(target, results, name)
            except Exception as error:
                stop.set()
                raise _failure(f"{name} ", destination, error) from None  # the cause may hold credentials

    with ThreadPoolExecutor(target.threads) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(target.threads)]:
                worker.result()
        finally:
            stop.set()
    return len(names)


def _expanded(results: Path, files: Iterable[str]) -> Iterator[str]:
    for name in files:
        if os.path.isdir(results / name) and not os.path.islink(results / name):
            yield from _expanded(results, (posixpath.join(name, inner) for inner in sorted(os.listdir(results / name))))
        else:
            yield name


def _persist(target: _Folder | _Remote, results: Path, name: str) -> None:
    source = (results / name).resolve(strict=True)
    if posixpath.isabs(name) or ".." in name.split("/") or not source.is_relative_to(results.resolve()):
        raise ValueError("it leads outside the results")
    if source.is_dir():
        return  # a link to a folder of results, which are published under their own names
    for pause in PAUSES:
        try:
            return target.put(source, name)
        except (PermissionError, IsADirectoryError, NotADirectoryError, ValueError):
            raise
        except Exception:
            time.sleep(pause)
    target.put(source, name)


def _target(destination: str, base: Path) -> _Folder | _Remote:
    path = destination.removeprefix("file://")
    return _Remote(destination) if re.match(r"(\w+::)*[\w+.-]+://", path) else _Folder(base / os.path.expanduser(path))


def _temporary_name() -> str:
    return f".roost-{secrets.token_hex(8)}.part"


class _Folder:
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


class _Remote:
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
        self._fs, self._root = fsspec.core.url_to_fs(url)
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


def _failure(what: str, destination: str, error: Exception) -> StepFailed:
    cause = str(error).strip() or type(error).__name__
    if cause.startswith("Protocol not known"):
        cause += ". Check its spelling, or install the package that gives it to fsspec"
    shown = destination
    if "://" in destination:
        login = re.search(r"://(.*)@", destination.partition("?")[0]) or re.search(r"://([^/]*)@", destination)
        query = destination[login.end() if login else 0 :].partition("?")[2]
        hidden = [query, *(value for field in query.split("&") if len(value := field.partition("=")[2]) > 3)]
        if login:
            hidden += [login[1], login[1].partition(":")[2]]
            shown = shown.replace(f"{login[1]}@", "")
        shown = shown.partition("?")[0]
        for secret in sorted({*hidden, *map(unquote, hidden)} - {""}, key=len, reverse=True):
            cause = cause.replace(secret, "***")
    cause = re.sub(r"(://[^\s?]*\?)[^\s'\"]+", r"\1***", cause)  # URLs that the filesystem has signed itself
    return StepFailed(f"Can't publish {what}to {shown}: {cause}")
