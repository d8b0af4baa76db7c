"""A runner's entry point: MODE MAIL_FOLDER JOB NAME, where - asks for a fresh name."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from roost.common.folders import remove
from roost.protocol.mailbox import Files, LocalFiles, Mailbox
from roost.protocol.messages import CHIRP, LOCAL, NO_CHIRP, WAVE, Message
from roost.runner import processes, workspace
from roost.runner.crew import Crew
from roost.runner.seat import Seat, condor_seat
from roost.runner.supervisor import Supervisor
from roost.runner.supply.supplies import CachedSupplies, Supplies


def main() -> None:
    mode, mail, job, name = sys.argv[1:]
    serve(mode, mail if mode == CHIRP else os.path.abspath(mail), job, name, condor_seat())


def serve(mode: str, mail: str, job: str, name: str, seat: Seat) -> None:
    """Be a runner, and exit."""
    processes.adopt_orphans()
    given = set(os.listdir(seat.sandbox))
    try:
        files = _connect(mode, mail)
        mailbox = Mailbox(files, mail, os.urandom(6).hex() if name == "-" else name)
        farewell = _work(mode, job, seat, mailbox.config(), mailbox)
    except ConnectionError as error:
        farewell = {"gone": f"the submit side can't be reached: {error}"}
    except OSError as error:
        farewell = {"fault": str(error)}
    with suppress(OSError):
        if mode == LOCAL:
            os.chdir("/")
            remove(seat.sandbox)
        else:  # HTCondor would bring home any new file in the sandbox of a job that lists no outputs
            for litter in set(os.listdir(seat.sandbox)) - given:
                remove(f"{seat.sandbox}/{litter}")
    # The steward reads this once the job has ended. Only a fault counts against the host.
    if words := f"roost: {seat.host}: {farewell['fault']}" if "fault" in farewell else farewell.get("gone"):
        print(words, file=sys.stderr, flush=True)
    os.closerange(0, 2)  # a local steward waits for its doorbell to close, which needn't wait for our memory to go
    os._exit(0)


def _connect(mode: str, mail: str) -> Files:
    if mode != CHIRP:
        return _RingingFiles() if mode == LOCAL else LocalFiles()
    from roost.runner.mail.chirp import Chirp, ChirpDisabled

    chirp = Chirp.connect()
    if chirp is None:
        raise OSError(NO_CHIRP)
    try:
        chirp.get(f"{mail}/beacon")
    except ChirpDisabled:
        raise OSError(NO_CHIRP) from None
    return chirp


class _RingingFiles(LocalFiles):
    """Standard output is the steward's doorbell."""

    def rename(self, source: str, target: str) -> None:
        super().rename(source, target)
        with suppress(OSError):
            os.write(1, b"!")


def _work(mode: str, job: str, seat: Seat, config: Message, mailbox: Mailbox) -> Message:
    parent, config["kept_folder"] = seat.sandbox, None
    if config["scratch_dir"]:
        parent = workspace.user_folder(config["scratch_dir"], workspace.RUNNERS)
        workspace.remove_abandoned(parent)
        config["kept_folder"] = f"{os.path.dirname(parent)}/{workspace.KEPT}/{config['experiment']}/{mailbox.runner}"
    folder = workspace.claim(os.path.realpath(parent), mailbox.runner)
    supplies = Supplies(f"{mailbox.folder}/blobs" if mode == WAVE else config["blobs"])
    try:
        crew = Crew(folder, seat.slots(config["cpus"], config["memory"], config["gpus"]), config, seat.memory)
        if config["has_inputs"] and (mode == CHIRP or config["cache_dir"]):
            origin = _connect(CHIRP, mailbox.folder) if mode == CHIRP else LocalFiles()
            supplies = CachedSupplies(config, seat, folder, origin, supplies.folder)
        return Supervisor(mode, job, seat, mailbox, crew, supplies).run()
    finally:
        supplies.close()
        with suppress(OSError):
            remove(folder)
