"""A worker process: it takes tasks from its runner's queue, one at a time, and writes their results to a pipe."""

from __future__ import annotations

import marshal
import os
import signal
import sys
import time
from collections.abc import Sequence

from roost.common import failure
from roost.common.failure import Failure
from roost.common.folders import remove
from roost.common.manifest import Entry, entries_from, plain_entries
from roost.common.values import record_of
from roost.protocol.messages import Message
from roost.runner import processes
from roost.runner.slot import FRAME, Slot
from roost.runner.work.effects import copied_mark
from roost.runner.work.outputs import OutputManifest, find_outputs
from roost.runner.work.scratch import AlteredBlob, Scratch
from roost.runner.work.stages import Stages
from roost.runner.work.task import Task

_NEARLY_FULL = 1 << 20
_NOT_ITS_FAULT = (failure.INTERRUPTED, failure.MISSING_FILE, failure.HOST_FAULT)
_KILLED = (failure.TIMEOUT, failure.MEMORY, failure.CRASH, failure.INTERRUPTED)


def read_config(folder: str) -> Message:
    with open(f"{folder}/config", "rb") as file:
        return marshal.loads(file.read())  # type: ignore[no-any-return]


class Worker:
    def __init__(self, folder: str, number: int, results: int) -> None:
        self.config = read_config(folder)
        self.folder = folder
        self.results = results
        self.slot = Slot(folder, number)
        self.scratch = Scratch(
            f"{self.slot.folder}/scratch", self.config["blobs"], entries_from(self.config["inputs"]), reused=True
        )
        self.temporary = Scratch(f"{self.slot.folder}/tmp", "", ())
        self.queue = os.open(f"{folder}/queue", os.O_RDONLY)
        self.spool = os.open(f"{folder}/spool", os.O_RDONLY)
        self.stages = Stages(self.config, self.slot, self.config["environments"][number], self.scratch)
        self.writes_files = self.config["outputs"] or any(stage["shell"] for stage in self.config["stages"])
        self.full_mark = f"{folder}/disk-was-full"
        self.copied_mark = copied_mark(self.stages.environment)
        self.renewals = -1  # so that the first task enters the folder, even one that is already there
        self.inputs: Sequence[Entry] = []

    def work(self, death: str) -> None:
        """`death` says what became of the last worker in this slot, if it died in the middle of a task."""
        if death:
            self.perform(death)
        while os.readv(self.queue, self.slot.token_buffer):
            self.perform("")

    def perform(self, death: str) -> None:
        attempt, offset, length = self.slot.token()
        task = Task(attempt, *marshal.loads(os.pread(self.spool, length, offset)))
        extra: Message = {}
        try:
            if death:
                os.chdir(self.scratch.folder)
                self.stages.resume(task, death)
            else:
                self.begin(task)
                self.stages.run(task)
            task.peak = max(task.peak, self.slot.peak(task.started))
            self.slot.set_clock(0)
            # Many programs ignore a failed write, so success on a full disk means nothing.
            if (task.failure or self.writes_files) and self.disk_filled_since(task.started):
                task.failure = Failure(failure.DISK, "the disk that holds its scratch folder is full")
            if task.failure or self.config["outputs"] or self.config["keep_scratch"] == "always":
                self.pack(task, extra)
            if cleared := self.scratch.prepare(self.inputs):
                extra["scratch_bytes"] = cleared
        except Failure as failed:
            task.failure = failed
        except AlteredBlob as error:
            task.failure = Failure(failure.INTERRUPTED, str(error))
            extra["altered"] = True
        except OSError as error:
            task.failure = Failure(failure.HOST_FAULT, str(error))
        self.report(task, extra)
        if self.stages.is_spent:
            self.leave(0)  # the supervisor starts another

    def begin(self, task: Task) -> None:
        inputs, last_inputs = entries_from(task.details.get("inputs", ())), self.inputs
        if inputs != last_inputs or not self.scratch.ready:
            self.inputs = inputs
            self.scratch.prepare(inputs)
        self.scratch.ready = False
        self.temporary.prepare()
        if self.renewals != self.scratch.renewals:
            self.renewals = self.scratch.renewals
            self.stages.shell.stop_warm_bash()
            os.chdir(self.scratch.folder)
        if self.stages.reused and last_inputs and inputs != last_inputs:
            digests = {entry.path: entry.digest for entry in inputs}
            replaced = [entry.path for entry in last_inputs if digests.get(entry.path) != entry.digest]
            self.stages.reused.on_inputs_replaced(replaced)
        if "files" in task.details:
            from roost.runner.work.datafiles import locate_files

            remove(f"{self.slot.folder}/downloads")
            locate_files(task.details, f"{self.slot.folder}/downloads")
        self.slot.set_clock(time.time())

    def disk_filled_since(self, moment: float) -> bool:
        """Whoever finds it full says so before making room, for the sake of the other workers' tasks."""
        disk = os.fstatvfs(self.spool)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < _NEARLY_FULL:
            os.utime(self.full_mark, (time.time(), time.time()))
            return True
        return os.stat(self.full_mark).st_mtime > moment

    def pack(self, task: Task, extra: Message) -> None:
        """Set aside what goes home."""
        keep_always = self.config["keep_scratch"] == "always"
        manifest = OutputManifest(f"{self.folder}/outbox/{task.attempt}")
        try:
            if not task.failure:
                os.chdir(self.scratch.folder)  # the task may have replaced it
                texts = self.stages.parameters.whole_environment(task)
                for path in find_outputs(self.config["outputs"], texts, self.scratch.is_untouched):
                    manifest.add(path, "outputs", move=not keep_always)
                manifest.close()
        except Failure as failed:
            task.failure = failed
        except (KeyError, PermissionError, FileNotFoundError) as error:
            task.failure = Failure(failure.OUTPUTS, f"its outputs can't be read: {error}")
        if task.failure:
            manifest = OutputManifest(manifest.prefix)
        if keep_always or (task.failure and self.config["keep_scratch"] == "failed"):
            self.keep(task, manifest, extra)
        if manifest.entries:
            extra["parcel"] = plain_entries(manifest.entries)

    def keep(self, task: Task, manifest: OutputManifest, extra: Message) -> None:
        if not os.path.isdir(self.scratch.folder):
            return
        if self.config["kept_folder"]:
            os.makedirs(self.config["kept_folder"], exist_ok=True)
            extra["kept"] = f"{self.config['kept_folder']}/{task.attempt}"
            os.rename(self.scratch.folder, extra["kept"])
        else:
            manifest.add(".", "scratch", move=False, lenient=True)

    def report(self, task: Task, extra: Message) -> None:
        self.slot.set_clock(0)
        if task.recovered:
            extra["recovered"] = True
        if os.access(self.copied_mark, os.F_OK):
            os.unlink(self.copied_mark)
            extra["copied"] = True
        if task.failure:
            task.failure.message = self.stages.redactor.text(task.failure.message)
            extra["error"] = task.failure.as_dict()
            if task.failure.kind in _NOT_ITS_FAULT:
                extra.pop("parcel", None)
        may_be_cut = task.failure is not None and task.failure.kind in _KILLED
        out = task.logs[0].content(self.stages.redactor, may_be_cut)
        err = task.logs[1].content(self.stages.redactor, may_be_cut)
        columns = "" if task.failure else record_of(task.columns)
        micros = max(0, int((time.time() - task.started) * 1e6))
        row = (
            task.attempt,
            int(task.started * 1e3),
            micros,
            task.peak >> 10,
            columns,
            len(out),
            len(err),
            extra or None,
        )
        data = marshal.dumps((row, out + err), 4)
        data = FRAME.pack(len(data)) + data
        while data:
            data = data[os.write(self.results, data) :]

    def leave(self, status: int) -> None:
        processes.kill_children()
        os._exit(status)


def serve(folder: str, number: int, results: int, death: str) -> None:
    os.set_inheritable(results, False)
    sys.path[:] = filter(None, sys.path)  # or an input could stand in for a module that is imported late
    processes.adopt_orphans(die_with_parent=True)
    worker = Worker(folder, number, results)
    signal.signal(signal.SIGTERM, lambda *_: worker.leave(128 + signal.SIGTERM))
    os.write(worker.results, FRAME.pack(0))  # ready
    worker.work(death)
    worker.leave(0)


def main() -> None:
    folder, number, results, death = sys.argv[1:]
    del sys.argv[1:]
    serve(folder, int(number), int(results), death)
