"""Listing the files that match a glob, on this machine or on every host of the pool."""

import glob
import json
import os
from pathlib import Path
from typing import Any

from roost.common.hosts import this_host
from roost.errors import RoostError
from roost.runner.programs import scan

Listings = dict[str, list[dict[str, Any]]]  # by host


def scan_files(pattern: str, on_pool: bool) -> tuple[Listings, str]:
    """What was found, and the glob as an absolute path."""
    pattern = os.path.expanduser(pattern)
    if on_pool and not os.path.isabs(pattern):
        raise RoostError(f"The hosts don't share this folder: give {pattern!r} as an absolute path.")
    pattern = os.path.normpath(os.path.join(glob.escape(os.getcwd()), pattern))
    return _on_pool(pattern) if on_pool else _here(pattern), pattern


def _here(pattern: str) -> Listings:
    try:
        return {this_host(): list(scan.scan(pattern))}
    except OSError as error:
        raise RoostError(f"Can't read {error.filename}: {error.strerror}. Mend it, or narrow the glob.") from error


def _on_pool(pattern: str) -> Listings:
    from roost.control.host_jobs import on_every_host

    found = {}
    for host, output in on_every_host(Path(scan.__file__), [pattern]).items():
        try:
            found[host] = [json.loads(line) for line in output.splitlines()]
        except ValueError as error:
            raise RoostError(f"The list of files from {host} is damaged ({error}). Scan again.") from error
    return found
