"""The variables that tasks inherit from the user."""

from __future__ import annotations

import os

_PLAIN_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ")


def plain_environment() -> dict[str, str]:
    """All that tasks and commands on this machine get of the user's environment, as on a pool."""
    return {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
