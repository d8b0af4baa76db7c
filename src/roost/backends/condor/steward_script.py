"""The script that starts a steward, on the schedd's host. That may not be the host where the run was submitted."""

import os
import sys
from collections.abc import Iterator
from shlex import join, quote

from roost.plan.run import Run

FAILED, CRASHED = 1, 70  # the steward's exit statuses

# Sites may forbid getenv, and DAGMan passes on little, so the steward is told what it needs.
_CARRIED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "PYTHONPATH", "LD_LIBRARY_PATH"),
    *("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "ROOST_CATALOG", "ROOST_PATIENCE", "AWS_PROFILE"),
)
# On another host, each of these is used only if that host sets no value of its own, and has the file.
_FILES = ("CONDOR_CONFIG", "KRB5CCNAME", "X509_USER_PROXY", "X509_CERT_DIR", "BEARER_TOKEN_FILE")
_DAGMANS_OWN = ("_CONDOR_ANCESTOR", "_CONDOR_DAGMAN", "_CONDOR_MAX_DAGMAN")


def steward_script(run: Run) -> str:
    python = quote(sys.executable)
    subject = f"{sys.executable}, the Python that submitted the run,"
    gone = f"{subject} is no longer there. Submit it again."
    elsewhere = (
        f"{subject} isn't on the schedd's host, where the steward runs. "
        "Install roost where both hosts see it, or use `roost submit --attached`."
    )
    command = [sys.executable, "-P", "-m", "roost.backends.condor.node", str(run.layout.results), run.id]
    lines = [
        "#!/bin/sh",
        *environment_lines(),
        f'if [ "$host" = "$login" ]; then missing={quote(gone)}; else missing={quote(elsewhere)}; fi',
        f'[ -x {python} ] || {{ echo "$missing" >&2; exit {FAILED}; }}',
        f'exec {join(command)} "$@"',
    ]
    return "\n".join(lines) + "\n"


def environment_lines() -> Iterator[str]:
    """They also set `host` and `login`, to the names of the two hosts."""
    for name in os.environ:
        is_condors = name.startswith("_CONDOR_") and name.isidentifier() and not name.startswith(_DAGMANS_OWN)
        if name in _CARRIED or is_condors:
            yield _export(name)
    yield f"read -r host < /proc/sys/kernel/hostname; login={quote(os.uname().nodename)}"
    if "TMPDIR" in os.environ:
        yield f'if [ "$host" = "$login" ]; then {_export("TMPDIR")}; fi'
    for name in _FILES:
        if name in os.environ:
            file = quote(os.environ[name].removeprefix("FILE:"))
            yield f'if [ "$host" = "$login" ] || {{ [ -z "${name}" ] && [ -r {file} ]; }}; then {_export(name)}; fi'


def _export(name: str) -> str:
    return f"export {name}={quote(os.environ[name])}"
