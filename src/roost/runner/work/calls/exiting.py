"""Doing what Python does at exit, but only for what a call made: a real exit would take apart every library."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress

_FILE = io.FileIO.__mro__[-2]  # the base of every file object, without the slow checks of io.IOBase
_PLAIN_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.BufferedReader, io.FileIO)


def finish(own_modules: Iterable[str]) -> None:
    """Wait for threads, run exit handlers and finalizers, and close files."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    files = _open_files()  # held, or the collector might close a file before the object that buffers for it
    for name in own_modules:
        sys.modules.pop(name, None)
    _flush([sys.stdout, sys.stderr])
    gc.collect(2 if gc.get_objects(2) else 1)  # a full collection also empties caches, which is slow in a fork
    _flush([sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__])
    for file in files:
        with suppress(Exception):
            file.close()


def finish_writing(descriptors: Collection[int]) -> None:
    """For a module that stays: flush these files, and close what compresses into them, which alone makes it whole."""
    for file in _open_files():
        with suppress(Exception):
            if file.fileno() in descriptors:
                file.flush()
                if not isinstance(file, _PLAIN_FILES):
                    file.close()


def _open_files() -> list[io.IOBase]:
    """Each comes before any that it may write through."""
    return sorted((each for each in gc.get_objects() if issubclass(type(each), _FILE)), key=_depth)


def _depth(file: io.IOBase) -> int:
    if isinstance(file, io.TextIOWrapper):
        return 0
    if not isinstance(file, _PLAIN_FILES):
        return 1
    return 3 if isinstance(file, io.FileIO) else 2


def _flush(streams: Iterable[object]) -> None:
    for stream in streams:
        with suppress(Exception):
            stream.flush()  # type: ignore[attr-defined]
