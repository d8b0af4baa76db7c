"""roost-cp: an atomic, retried copy through a turnstile."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import time
from contextlib import nullcontext

from roost.common.folders import remove
from roost.protocol.config import COPY_TURNSTILE
from roost.runner.ipc.tickets import FOLDER_VARIABLE, HELD_VARIABLE, Refused, copied_mark, turnstile

_PAUSES = (0.5, 2, 8)


def main() -> None:
    parser = argparse.ArgumentParser(prog="roost-cp", description=__doc__)
    parser.add_argument("--turnstile", default=COPY_TURNSTILE, metavar="NAME")
    parser.add_argument("sources", nargs="+", metavar="SRC")
    parser.add_argument("destination", metavar="DST")
    options = parser.parse_args()
    held = os.environ.get(HELD_VARIABLE) == options.turnstile
    try:
        os.close(os.open(copied_mark(os.environ), os.O_CREAT, 0o600))
        with nullcontext() if held else turnstile(os.environ[FOLDER_VARIABLE], options.turnstile):
            _copy_all(options.sources, options.destination)
    except (OSError, Refused) as error:
        sys.exit(f"roost-cp: {error}")


def _copy_all(sources: list[str], destination: str) -> None:
    if destination.endswith("/"):
        os.makedirs(destination, exist_ok=True)
    into_folder = os.path.isdir(destination)
    if len(sources) > 1 and not into_folder:
        raise NotADirectoryError(f"{destination} is not a folder")
    for source in sources:
        target = os.path.join(destination, os.path.basename(os.path.abspath(source))) if into_folder else destination
        for pause in (*_PAUSES, None):
            try:
                _copy(source, target)
                break
            except OSError as error:
                if pause is None or isinstance(error, (FileNotFoundError, PermissionError, IsADirectoryError)):
                    raise
                time.sleep(pause)


def _copy(source: str, target: str) -> None:
    if os.path.isdir(source) and os.path.isdir(target):
        for name in os.listdir(source):
            _copy(os.path.join(source, name), os.path.join(target, name))
        return
    partial = os.path.join(os.path.dirname(target), f".roost-cp-{os.urandom(8).hex()}")
    try:
        if os.path.isdir(source):
            shutil.copytree(source, partial, symlinks=True)
        else:
            shutil.copy(source, partial)
        os.rename(partial, target)
    finally:
        remove(partial)
