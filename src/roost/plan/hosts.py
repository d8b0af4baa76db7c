"""The host that a user means by a name."""

from __future__ import annotations

from collections.abc import Collection

from roost.common.hosts import aliases, this_host
from roost.errors import RoostError
from roost.humanize import listed


def full_name(name: str, known: Collection[str]) -> str:
    """A name that matches no known host stays as it is: that host may yet appear."""
    name = name.lower()
    if name == "localhost" and this_host() in known:
        return this_host()
    matches = [name] if name in known else [host for host in known if name in aliases(host)]
    if len(matches) > 1:
        raise RoostError(f"The host name {name!r} could mean {listed(matches)}. Write it in full.")
    return matches[0] if matches else name
