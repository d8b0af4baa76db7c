"""The process that prepares something for a step. It stays as the parent of whatever a `setup` leaves running."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

from roost.common.manifest import entries_from
from roost.common.redaction import Redactor
from roost.runner.host import processes
from roost.runner.host.bash import find_bash, find_program, quote
from roost.runner.ipc.commands import Preparation, RunSetup, SaveEnvironment, write_frame
from roost.runner.work.scratch import Scratch

_LOG_TAIL = 1000
# A container image may have nothing but bash.
_PRINT_VARIABLES = """/usr/bin/env -0 2> /dev/null || compgen -e | while read -r; do
    printf '%s=%s\\0' "$REPLY" "${!REPLY}"
done"""


def prepare(command: Preparation, replies: int) -> None:
    """Its one reply says what went wrong, and is empty if nothing did."""
    os.set_inheritable(replies, False)
    processes.leave_with_parent()
    try:
        problem = _perform(command)
    except OSError as error:
        problem = os.fsencode(str(error))
    with suppress(BrokenPipeError):
        write_frame(replies, problem)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def variables_after_setup(folder: str) -> dict[str, str]:
    with open(f"{folder}/env", "rb") as file:
        fields = [field.partition("=") for field in os.fsdecode(file.read()).split("\0") if field]
    return {name: text for name, _, text in fields}


def _perform(command: Preparation) -> bytes:
    if isinstance(command, RunSetup):
        return _run_script(command)
    if isinstance(command, SaveEnvironment):
        with open(f"{command.folder}/env", "wb") as file:
            file.write(processes.read_proc("self/environ"))
        has_bash = find_program("bash", f"{os.environ.get('PATH', '')}:/bin")
        return b"" if has_bash else b"its container image has no bash"
    from roost.runner.software.preparing import run_install

    run_install(command)
    return b""


def _run_script(command: RunSetup) -> bytes:
    scratch = Scratch(f"{command.folder}/setup", command.blobs, entries_from(command.inputs))
    scratch.share_downloads(command.folder, command.environment)
    scratch.prepare()
    os.chdir(f"{command.folder}/setup")
    save = quote(f"{{ {_PRINT_VARIABLES}; }} > {quote(command.folder + '/env')}")
    script = f"trap {save} EXIT; eval -- {quote(command.script)}; eval {save}"
    with open(f"{command.folder}/setup.log", "w+b") as log:
        pid = os.posix_spawn(
            find_bash(command.environment.get("PATH", "")),
            # Not `set -u`: the scripts that activate conda or a software release rarely survive it.
            ["bash", "-e", "-o", "pipefail", "-c", script],
            command.environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, log.fileno(), stream) for stream in (1, 2)],
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if not code:
            return b""
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
        printed = Redactor(command.secrets).data(log.read(), cut_before=start > 0)
        return b"setup ended with exit code %d: %s" % (code, printed.strip())
