"""Hosts are named in full or by their first label."""

from __future__ import annotations

import os


def this_host() -> str:
    return os.uname().nodename.lower()


def aliases(host: str) -> tuple[str, ...]:
    return (host, host.partition(".")[0]) if "." in host else (host,)
