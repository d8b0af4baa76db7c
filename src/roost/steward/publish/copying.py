"""Copying results to a folder or a URL."""

import os
import posixpath
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath

from roost.common.redaction import Redactor
from roost.common.urls import shown, shown_within, url_in
from roost.errors import StepFailed
from roost.steward.publish.destinations import Folder, Remote, local_folder, open_destination
from roost.steward.publish.record import Published, StaleFile, stamp_here
from roost.store.layout import Layout

PAUSES = (0.5, 2.0)  # between tries of one file
_CREDENTIALS = r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)|BEARER_TOKEN"  # that clients read for themselves


def publish_step(
    top: Layout, folder: Path, destination: str, base: Path, is_there: bool, secrets: Mapping[str, str] = {}
) -> None:
    """Make the destination show a step's folder as it is now. If that `is_there` already, nothing is copied."""
    step = str(folder.relative_to(top.results))
    if (root := local_folder(destination, base)) and (root / step).resolve().is_relative_to(folder.resolve()):
        if (root / step).resolve() == folder.resolve():  # as when --dir names the same place
            return
        raise StepFailed(f"Can't publish to {destination}, which is inside the step's own folder. Name another.")
    record = Published(top, step, destination)
    names = [name for name in _expanded(top.results, [step]) if not (top.results / name).is_dir()]
    stale = list(record.stale(names))
    if is_there and record.is_recorded() and not stale:
        return
    try:
        stamps = {name: stamp_here(top.results / name) for name in names}
        if stale:
            _set_aside(open_destination(destination, base), stale)
    except Exception as error:  # each filesystem has errors of its own
        raise _failure("", destination, error, secrets) from None
    record.expect(stamps)
    if not is_there:
        publish(top.results, names, destination, base, secrets)
    record.confirm(stamps)


def _set_aside(target: Folder | Remote, stale: Iterable[StaleFile]) -> None:
    for file in stale:
        if target.stamp(file.name) in file.stamps:
            target.move(file.name, file.new_name)
            with suppress(Exception):  # at the first folder that holds something else
                for parent in PurePosixPath(file.name).parents[:-1]:
                    target.remove_empty(str(parent))


def publish(results: Path, files: Iterable[str], destination: str, base: Path, secrets: Mapping[str, str] = {}) -> int:
    """Copy each results/FILE to destination/FILE, replacing but never deleting. Returns how many were copied."""
    names = list(dict.fromkeys(_expanded(results, files)))
    try:
        target = open_destination(destination, base)
    except Exception as error:  # each filesystem has errors of its own
        raise _failure("", destination, error, secrets) from None
    remaining = iter(names)
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set() and (name := next(remaining, None)) is not None:
            try:
                _persist(target, results, name)
            except Exception as error:
                stop.set()
                raise _failure(f"{name} ", destination, error, secrets) from None  # the cause may hold credentials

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


def _persist(target: Folder | Remote, results: Path, name: str) -> None:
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


def _failure(what: str, destination: str, error: Exception, secrets: Mapping[str, str]) -> StepFailed:
    cause = str(error).strip() or type(error).__name__
    if cause.startswith("Protocol not known"):
        cause += ". Check its spelling, or install the package that gives it to fsspec"
    found = {name: text for name, text in os.environ.items() if re.fullmatch(_CREDENTIALS, name)}
    for part in (*destination.split("::"), *(text for name, text in os.environ.items() if "ENDPOINT" in name)):
        if url := url_in(part):
            cause = url.masked(cause)
    cause = Redactor([*found.values(), *secrets.values()]).text(shown_within(cause))
    return StepFailed(f"Can't publish {what}to {'::'.join(map(shown, destination.split('::')))}: {cause}")
