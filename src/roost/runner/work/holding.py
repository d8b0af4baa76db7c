"""A worker's part in held files: putting a task's there, and copying them into a later task's scratch folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from roost.common.copying import copy_unread, may_have_writers
from roost.common.held import held_name, is_worth_holding, name_of_copy
from roost.common.manifest import FILE, FOLDER, SMALL_FILE, Entry, copy_file, plain_entries
from roost.protocol.rows import RowExtra
from roost.runner.ipc.commands import WorkerConfig
from roost.runner.work.outputs import OutputManifest


class SpoiltFile(OSError):
    """A held file has gone, or isn't what its name says."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(f"the host's copy of {entry.path} was lost or altered")
        self.name = os.path.basename(entry.target)


def hold_files(
    config: WorkerConfig, point: str, paths: Sequence[str], outputs: OutputManifest, extra: RowExtra
) -> None:
    """Take a task's intermediates from these paths, and close the manifest of its outputs. Those win any overlap."""
    manifest = OutputManifest(f"{outputs.prefix}-held")
    manifest.taken = {entry.path.removeprefix("outputs/") for entry in outputs.entries if entry.kind != FOLDER}
    for path in paths:
        manifest.add(path, ".", move=config["keep_scratch"] != "always")
    outputs.close()
    for number, entry in enumerate(manifest.entries):
        if entry.kind == FILE:
            name = held_name(config["step"], point, entry)
            manifest.entries[number] = entry._replace(target=name)
            manifest.put(number, f"{config['held_folder']}/{name}")
            if entry.size > SMALL_FILE:
                _seal(entry, f"{config['held_folder']}/{name}")
    if manifest.entries:
        extra["intermediates"] = plain_entries(manifest.entries)
    if config["holds_outputs"] and any(map(is_worth_holding, outputs.entries)):
        with suppress(OSError):  # its readers can do without
            extra["held_outputs"] = plain_entries(_hold_copies(config, outputs))


def _hold_copies(config: WorkerConfig, outputs: OutputManifest) -> list[Entry]:
    """Returns just what a reader would be given from the results folder, or its signature would change."""
    copies: dict[str, Entry] = {}
    for number, entry in enumerate(outputs.entries):
        path = entry.path.removeprefix("outputs/")
        if "__pycache__" in path.split("/")[1:]:
            continue
        if entry.kind == FILE:
            entry = entry._replace(target=name_of_copy(config["step"], entry))
            with suppress(FileExistsError):
                os.link(f"{outputs.prefix}.{number}", f"{config['held_folder']}/{entry.target}")
        copies[path] = entry._replace(path=path)
        while (path := os.path.dirname(path)) and path not in copies:
            copies[path] = Entry(path, FOLDER, 0o755)
    return list(copies.values())


def copy_held(entry: Entry, path: str) -> None:
    with suppress(FileNotFoundError):
        if _copy_sealed(entry, path) or copy_file(entry.target, path, entry.size) == entry.digest:
            return
    raise SpoiltFile(entry)


def _seal(entry: Entry, path: str) -> None:
    """Give a file that has just been hashed a date that no write would give it, so that it needn't be hashed again."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if not may_have_writers(file.fileno()) and os.fstat(file.fileno()).st_mtime_ns == entry.modified:
            os.utime(path, ns=(entry.modified, entry.modified - 1))


def _copy_sealed(entry: Entry, path: str) -> bool:
    """False unless the held file had its seal from start to end. One that came from another host has none."""

    def is_sealed(found: os.stat_result) -> bool:
        return (found.st_size, found.st_mtime_ns) == (entry.size, entry.modified - 1)

    if entry.size <= SMALL_FILE or not is_sealed(os.stat(entry.target)):
        return False
    with open(entry.target, "rb", buffering=0) as held, open(path, "wb", buffering=0) as copy:
        copy_unread(held.fileno(), copy.fileno(), entry.size)
        return is_sealed(os.fstat(held.fileno())) and os.fstat(copy.fileno()).st_size == entry.size
