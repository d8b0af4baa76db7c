"""Finding a task's dataset files on this host, or else at their URLs."""

from __future__ import annotations

import os

from roost.common.failure import EXIT, MISSING_FILE, Failure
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


def _download(url: str, size: int | None, folder: str) -> str:
    """Other schemes, such as root://, go to the program as they are."""
    if not url.startswith(("http://", "https://", "file://")):
        return url
    import http.client
    import shutil
    import urllib.parse
    import urllib.request

    os.makedirs(folder)
    path = f"{folder}/{os.path.basename(urllib.parse.urlsplit(url).path) or 'file'}"
    try:
        with urllib.request.urlopen(url, timeout=60) as response, open(path, "wb") as file:
            shutil.copyfileobj(response, file)
            expected = int(response.headers.get("Content-Length", file.tell())) if size is None else size
            if file.tell() != expected:
                raise OSError(f"it has {file.tell()} bytes, not {expected}")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Failure(EXIT, f"no host holds its file, and {url} can't be read: {error}") from None
    return path
