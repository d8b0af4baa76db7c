"""Finding a task's dataset files on this host, or else at their URLs."""

from __future__ import annotations

import os

from roost.common.failure import EXIT, MISSING_FILE, Failure
from roost.common.urls import PLAIN_SCHEMES, download, url_in
from roost.runner.ipc.commands import WorkerDetails


def locate_files(details: WorkerDetails, downloads: str) -> None:
    """Add `$file` or `"$@"` to a task's details."""
    paths = []
    for number, (path, size, url) in enumerate(details["files"]):
        if path is None:
            assert url  # or else the task wouldn't have been sent to this host
            path = _download(url, size, f"{downloads}/{number}")
        elif not os.path.exists(path):
            raise Failure(MISSING_FILE, f"{path} is missing")
        elif size is not None and os.path.isfile(path) and os.path.getsize(path) != size:
            raise Failure(MISSING_FILE, f"{path} has {os.path.getsize(path)} bytes where the catalogue says {size}")
        paths.append(path)
    if details["grouped"]:
        details["arguments"] = paths
    else:
        details["variables"] = {"file": paths[0]}


def _download(address: str, size: int | None, folder: str) -> str:
    """Other schemes, such as root://, go to the program as they are."""
    url = url_in(address)
    if url is None or url.scheme not in PLAIN_SCHEMES:
        return address
    os.makedirs(folder)
    path = f"{folder}/{url.file_name or 'file'}"
    try:
        download(url, path)
        if size not in (None, os.path.getsize(path)):
            raise OSError(f"it has {os.path.getsize(path)} bytes, not {size}")
    except OSError as error:
        raise Failure(EXIT, f"no host holds its file, and {url.shown} can't be read: {error}") from None
    return path
