"""A worker at one step: it does tasks one at a time, and writes their results to a pipe."""

from __future__ import annotations

import marshal
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from roost.common import failure
from roost.common.failure import Failure, Unfetchable
from roost.common.folders import remove
from roost.common.manifest import Entry, entries_from, plain_entries
from roost.common.values import record_of
from roost.protocol.rows import RowExtra
from roost.runner.host.full_disk import was_full_since
from roost.runner.host.job_folders import remove_litter
from roost.runner.ipc.commands import JoinStep, WorkerConfig, marshalled, write_frame
from roost.runner.ipc.tickets import copied_mark
from roost.runner.work.executor import Executor, Toolkit
from roost.runner.work.holding import SpoiltFile, hold_files
from roost.runner.work.outputs import OutputManifest, find_outputs
from roost.runner.work.scratch import AlteredBlob, Scratch
from roost.runner.work.stages import Stages
from roost.runner.work.task import Task


def read_config(folder: str) -> WorkerConfig:
    with open(f"{folder}/config", "rb") as file:
        return marshal.loads(file.read())  # type: ignore[no-any-return]


class Worker:
    def __init__(self, join: JoinStep, config: WorkerConfig, toolkit: Toolkit, results: int) -> None:
        self.config = config
        self.folder = folder = join.folder
        self.results = results
        self.slot = toolkit.slot
        self.downloads = f"{self.slot.folder}/downloads"
        self.scratch = Scratch(
            f"{self.slot.folder}/scratch", self.config["blobs"], entries_from(self.config["inputs"]), reused=True
        )
        self.scratch.share_downloads(folder, join.environment)
        self.temporary = Scratch(f"{self.slot.folder}/tmp", "", ())
        self.queue = os.open(f"{folder}/queue", os.O_RDONLY | os.O_NONBLOCK)
        self.spool = os.open(f"{folder}/spool", os.O_RDONLY)
        self.executor = Executor(config, toolkit, join, self.scratch)
        self.stages = Stages(config, self.slot, self.executor)
        self.leaves_files = bool(config["outputs"] or config["intermediates"])
        self.writes_files = self.leaves_files or any(stage["shell"] for stage in self.config["stages"])
        self.always_packs = self.leaves_files or config["keep_scratch"] == "always"
        self.paths_vary = any("$" in path for path in (*config["outputs"], *config["intermediates"]))
        self.emptied = config["emptied"]
        self.copied_mark = os.fsencode(copied_mark(self.executor.environment))
        self.renewals: int | None = None  # of the scratch folder, when this worker last entered it
        self.inputs: Sequence[Entry] = []

    def take_task(self) -> bool:
        """Move the queue's next task into the slot, if there is one."""
        try:
            return bool(os.readv(self.queue, self.slot.token_buffer))
        except BlockingIOError:
            return False

    def perform(self, death: str) -> None:
        """Do the task in the slot. `death` says what became of another worker that began it, if one did."""
        attempt, offset, length = self.slot.token()
        task = self.executor.task = Task(attempt, *marshal.loads(os.pread(self.spool, length, offset)))
        extra: RowExtra = {}
        try:
            if death:
                os.chdir(self.scratch.folder)
                self.stages.resume(task, death)
            else:
                self.begin(task)
                self.stages.run(task)
            if (weighed := self.slot.peak(task.started)) > task.peak:
                task.peak = weighed
            self.slot.set_clock(0)
            if (task.failure or self.writes_files) and was_full_since(self.config["workspace"], task.started):
                task.failure = Failure(failure.DISK, "the disk that holds its scratch folder is full")
            if task.failure or self.always_packs:
                self.pack(task, extra)
            if cleared := self.scratch.prepare(self.inputs):
                extra["scratch_bytes"] = cleared
        except Failure as failed:
            task.failure = failed
        except SpoiltFile as error:
            task.failure = Failure(failure.INTERRUPTED, str(error))
            extra["spoilt"] = error.name
        except Unfetchable as error:
            task.failure = Failure(failure.EXIT, str(error))
        except AlteredBlob as error:
            task.failure = Failure(failure.INTERRUPTED, str(error))
            extra["altered"] = True
        except OSError as error:
            task.failure = Failure(failure.HOST_FAULT, str(error))
            self.executor.is_spent = True
        if self.emptied:
            remove_litter(self.emptied, self.config["not_litter"])
        self.report(task, extra)

    def begin(self, task: Task) -> None:
        last_inputs = self.inputs
        inputs = entries_from(task.details["inputs"]) if "inputs" in task.details else []
        if inputs != last_inputs or not self.scratch.ready:
            self.inputs = inputs
            self.scratch.prepare(inputs)
        self.scratch.ready = False
        if self.renewals is None:  # a task that ended with its worker has cleared nothing up
            remove_litter(self.emptied, self.config["not_litter"])
        self.temporary.prepare()
        if self.renewals != self.scratch.renewals:
            self.renewals = self.scratch.renewals
            self.executor.shell.stop_warm_bash()
            os.chdir(self.scratch.folder)
        if self.executor.reused and last_inputs and inputs != last_inputs:
            digests = {entry.path: entry.digest for entry in inputs}
            replaced = [entry.path for entry in last_inputs if digests.get(entry.path) != entry.digest]
            self.executor.reused.on_inputs_replaced(replaced)
        if "files" in task.details:
            from roost.runner.work.datafiles import locate_files

            remove(self.downloads)
            locate_files(task.details, self.downloads)
        if self.executor.checkpointer:
            self.executor.checkpointer.restore(task)
        self.slot.set_clock(time.time())

    def pack(self, task: Task, extra: RowExtra) -> None:
        """Set aside what goes home."""
        keep_always = self.config["keep_scratch"] == "always"
        manifest = OutputManifest(f"{self.folder}/outbox/{task.attempt}", hashes_later=not self.config["holds_outputs"])
        try:
            if not task.failure:
                os.chdir(self.scratch.folder)  # the task may have replaced it
                texts = self.executor.parameters.whole_environment(task) if self.paths_vary else {}
                staying = find_outputs(self.config["intermediates"], texts, self.scratch.is_untouched)
                optional = self.config["optional_outputs"]
                for path in find_outputs(self.config["outputs"], texts, self.scratch.is_untouched, optional):
                    manifest.add(path, "outputs", move=not keep_always)
                hold_files(self.config, task.point, staying, manifest, extra)
        except Failure as failed:
            task.failure = failed
        except (KeyError, PermissionError, FileNotFoundError) as error:
            task.failure = Failure(failure.OUTPUTS, f"its outputs can't be read: {error}")
        if task.failure:
            manifest = OutputManifest(manifest.prefix)
        if keep_always or (task.failure and self.config["keep_scratch"] == "failed"):
            self.keep(task, manifest, extra)
        if self.config["staging"]:
            manifest.stage(f"{self.config['staging']}/{task.attempt}")
        if manifest.entries:
            extra["parcel"] = plain_entries(manifest.entries)

    def keep(self, task: Task, manifest: OutputManifest, extra: RowExtra) -> None:
        if not os.path.isdir(self.scratch.folder):
            return
        if self.config["kept_folder"]:
            os.makedirs(self.config["kept_folder"], exist_ok=True)
            extra["kept"] = f"{self.config['kept_folder']}/{task.attempt}"
            os.rename(self.scratch.folder, extra["kept"])
        else:
            manifest.add(".", "scratch", move=False, lenient=True)

    def report(self, task: Task, extra: RowExtra) -> None:
        self.slot.set_clock(0)
        if self.executor.checkpointer:
            self.executor.checkpointer.discard(task)
        if task.recovered:
            extra["recovered"] = True
        if os.access(self.copied_mark, os.F_OK):
            os.unlink(self.copied_mark)
            extra["copied"] = True
        if task.failure:
            task.failure.message = self.executor.redactor.text(task.failure.message)
            extra["error"] = task.failure.as_dict()
            if task.failure.kind in failure.NOT_ITS_FAULT:
                extra.pop("parcel", None)
        may_be_cut = task.failure is not None and task.failure.kind in failure.KILLED
        stdout, stderr = task.logs
        out = stdout.content(self.executor.redactor, may_be_cut) if stdout.data else b""
        err = stderr.content(self.executor.redactor, may_be_cut) if stderr.data else b""
        columns = "" if task.failure else record_of(task.columns)
        seconds = time.time() - task.started
        row = (
            task.attempt,
            int(task.started * 1e3),
            int(seconds * 1e6) if seconds > 0 else 0,
            task.peak >> 10,
            columns,
            len(out),
            len(err),
            extra or None,
        )
        write_frame(self.results, marshalled((row, out + err)))

    def close(self) -> None:
        """Leave nothing of this step for the next."""
        self.executor.shell.stop_warm_bash()
        self.scratch.close()
        os.close(self.queue)
        os.close(self.spool)
        for path in (self.scratch.folder, self.temporary.folder, self.downloads, self.slot.saved_task):
            with suppress(OSError):
                remove(path)
