"""Inputs that are URLs. Each is fetched once into a folder that a step's workers share, and copied from there."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Mapping
from contextlib import suppress

from roost.common.failure import Unfetchable
from roost.common.folders import remove
from roost.common.manifest import Entry, copy_file
from roost.common.urls import PLAIN_SCHEMES, Url, digest_of_url, download, url_in, version_of


class Downloads:
    """Without a `folder`, nothing is kept. Plug-ins run in `environment`, where they look for the user's tokens."""

    def __init__(self, folder: str, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._environment = environment
        self._plugins: dict[str, str | None] = {}

    def copy(self, entry: Entry, path: str) -> None:
        if not self._folder:
            return self._fetch(entry, path)
        kept = f"{self._folder}/{entry.digest}"
        os.makedirs(self._folder, exist_ok=True)
        with open(f"{kept}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(kept):
                self._fetch(entry, kept)
            copy_file(kept, path, os.path.getsize(kept))

    def forget(self, entry: Entry) -> None:
        """Unless another worker is using it."""
        kept = f"{self._folder}/{entry.digest}"
        with suppress(OSError), open(f"{kept}.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(kept)

    def _fetch(self, entry: Entry, kept: str) -> None:
        from roost.runner.work.plugins import plugin_for, run_plugin

        url, partial = url_in(entry.target), f"{os.path.dirname(kept)}/.{os.urandom(6).hex()}"
        assert url
        if url.scheme not in self._plugins:
            self._plugins[url.scheme] = plugin_for(url.scheme, self._environment)
        try:
            if plugin := self._plugins[url.scheme]:
                run_plugin(plugin, entry.target, partial, self._environment)
            elif url.scheme in PLAIN_SCHEMES:
                download(url, partial)
            else:
                raise OSError(f"this host has no HTCondor plug-in for {url.scheme}://")
            _verify(url, entry, partial)
            os.rename(partial, kept)
        except OSError as error:
            remove(partial)
            raise Unfetchable(f"{url.shown} can't be fetched: {url.masked(str(error))}") from None


def _verify(url: Url, entry: Entry, path: str) -> None:
    """A result must come from the contents that its signature names."""
    version = None
    with suppress(OSError):  # a plug-in may have a way to the server that we lack
        version = version_of(url)
    if version and digest_of_url(url, version) != entry.digest:
        raise OSError("it has changed since the run started. Start the run again")
    if entry.size and os.path.getsize(path) != entry.size:
        raise OSError(f"{os.path.getsize(path)} bytes came, not {entry.size}")
