"""Hosts are named in full or by their first label."""

from __future__ import annotations

import os
from collections.abc import Collection

from roost.errors import RoostError
from roost.words import listed


def this_host() -> str:
    return os.uname().nodename.lower()


def aliases(host: str) -> tuple[str, ...]:
    return (host, host.partition(".")[0]) if "." in host else (host,)


def full_name(name: str, known: Collection[str]) -> str:
    """A name that matches no known host stays as it is: that host may yet appear."""
    name = name.lower()
    if name == "localhost" and this_host() in known:
        return this_host()
    matches = [name] if name in known else [host for host in known if name in aliases(host)]
    if len(matches) > 1:
        raise RoostError(f"The host name {name!r} could mean {listed(matches)}. Write it in full.")
    return matches[0] if matches else name
