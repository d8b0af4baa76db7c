"""A runner's entry point: MODE MAIL_FOLDER JOB NAME, where - asks for a fresh name."""

from __future__ import annotations

import os
import resource
import sys
from contextlib import suppress

from roost.common.folders import remove
from roost.protocol.config import CHIRP, LOCAL, NO_CHIRP, WAVE
from roost.protocol.mailbox import Files, LocalFiles, Mailbox
from roost.runner.host import processes
from roost.runner.host.allocation import Allocation, condor_allocation
from roost.runner.host.workspace import SOFTWARE, Workspaces
from roost.runner.spawner import Spawner
from roost.runner.supervisor import Farewell, Identity, Supervisor
from roost.runner.supply.inputs import Fetcher, Origin


def main() -> None:
    mode, mail, job, name = sys.argv[1:]
    serve(mode, mail if mode == CHIRP else os.path.abspath(mail), job, name, condor_allocation())


def serve(mode: str, mail: str, job: str, name: str, allocation: Allocation) -> None:
    """Be a runner, and exit."""
    processes.adopt_orphans()
    given = set(os.listdir(allocation.sandbox))
    try:
        spawner = Spawner()
        _allow_many_descriptors()
        mailbox = Mailbox(_connect(mode, mail), mail, os.urandom(6).hex() if name == "-" else name)
        farewell = _work(Identity(mode, job, mailbox.config(), allocation), mailbox, spawner)
    except ConnectionError as error:
        farewell = Farewell(complaint=f"the submit side can't be reached: {error}")
    except OSError as error:
        farewell = Farewell(fault=str(error))
    with suppress(OSError):
        if mode == LOCAL:
            os.chdir("/")
            remove(allocation.sandbox)
        else:  # HTCondor would bring home any new file in the sandbox of a job that lists no outputs
            # Unpacked software is left to HTCondor: a job that is slow to exit is forced out of the queue.
            for litter in set(os.listdir(allocation.sandbox)) - given - {SOFTWARE}:
                remove(f"{allocation.sandbox}/{litter}")
    # The steward reads this once the job has ended. Only a fault counts against the host.
    last_words = f"roost: {allocation.host}: {farewell.fault}" if farewell.fault else farewell.complaint
    if last_words:
        print(last_words, file=sys.stderr, flush=True)
    os.closerange(0, 2)  # a local steward waits for its doorbell to close, which needn't wait for our memory to go
    os._exit(0)


def _allow_many_descriptors() -> None:
    """Each open step and each worker takes a few. Tasks, which descend from the spawner, keep the user's limit."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(OSError, ValueError):  # the kernel may allow fewer than the hard limit says
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _connect(mode: str, mail: str) -> Files:
    if mode != CHIRP:
        return _RingingFiles() if mode == LOCAL else LocalFiles()
    from roost.runner.mail.chirp import Chirp, ChirpDisabled

    chirp = Chirp.connect()
    if chirp is None:
        raise OSError(NO_CHIRP)
    try:
        chirp.get(f"{mail}/config")
    except ChirpDisabled:
        raise OSError(NO_CHIRP) from None
    return chirp


class _RingingFiles(LocalFiles):
    """Standard output is the steward's doorbell."""

    def rename(self, source: str, target: str) -> None:
        super().rename(source, target)
        with suppress(OSError):
            os.write(1, b"!")


def _work(identity: Identity, mailbox: Mailbox, spawner: Spawner) -> Farewell:
    mode, _, config, allocation = identity
    line = None
    if mode == CHIRP:
        from roost.runner.supply.line import FilesByLine, Line

        line = Line(mailbox)
        second_link = _connect(mode, mailbox.folder)  # so that mail needn't wait
        origin = Origin(FilesByLine(second_link, line, gets=True), is_remote=True)
        mailbox.files = FilesByLine(mailbox.files, line, gets=False)
    elif mode == WAVE:
        origin = Origin(LocalFiles(), False, f"{mailbox.folder}/blobs", f"{mailbox.folder}/up")
    else:
        origin = Origin(LocalFiles(), is_remote=False)
    workspaces = Workspaces(allocation.sandbox, mailbox.runner, config.experiment)
    fetcher = Fetcher(config, allocation.address, workspaces.main.folder, origin)
    if line and fetcher.relay:
        fetcher.relay.take_lines(line)
    try:
        return Supervisor(identity, mailbox, spawner, workspaces, fetcher).run()
    finally:
        fetcher.close()
        workspaces.remove()
