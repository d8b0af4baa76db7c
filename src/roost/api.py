"""The Python interface. Each method imports what it needs, so that no command pays for another's modules."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from roost.control.options import RunOptions, checked, texts_of
from roost.errors import RoostError
from roost.gc_tuning import seldom_collected
from roost.store.layout import Layout
from roost.store.owner import Owner, check_owner, check_reader, refuse_step_folder, write_owner
from roost.view.status import read_status
from roost.view.summary import Status, Watcher

if TYPE_CHECKING:
    from roost.plan.reruns.forecast import Forecast
    from roost.plan.run import Origin, Run
    from roost.results.rows import Rows
    from roost.store.tables import Table
    from roost.view.history import Happening
    from roost.view.logs import TaskLog

StrPath = str | os.PathLike[str]


def load(file: StrPath, dir: StrPath | None = None) -> Experiment:
    """Read and check an experiment file. Each run reads it afresh."""
    experiment = Experiment(os.path.abspath(file), dir=dir)
    experiment._origin().check()
    return experiment


class Experiment:
    """An experiment, from a file's path or from its contents as a dict.

    A dict's paths are relative to `folder`. Results go to `dir`: by default NAME.results beside a file, and
    experiment.results in a dict's folder.
    """

    def __init__(
        self, source: Mapping[str, Any] | StrPath, *, folder: StrPath = ".", dir: StrPath | None = None
    ) -> None:
        self._document = dict(source) if isinstance(source, Mapping) else None
        self.file = None if isinstance(source, Mapping) else Path(source)
        self._base = Path(os.path.realpath(self.file.parent if self.file else folder))
        self._started_in = os.getcwd()
        default = self._base / f"{self.file.stem if self.file else 'experiment'}.results"
        self.folder = Path(os.path.realpath(dir or default))
        self._layout = Layout(self.folder)
        self._ran_as: str | None = None  # the dict's digest at its last run; its parts may be edited in place

    def __repr__(self) -> str:
        return f"<roost.Experiment {self.file or 'from a dict'}, results in {self.folder}>"

    @seldom_collected()
    def run(self, jobs: int | None = None, progress: Watcher | None = None, **options: Unpack[RunOptions]) -> Status:
        """Run here, on `jobs` cores. Failed tasks raise nothing: see the status's `ok`."""
        from roost.backends.local.fork_server import ForkServer
        from roost.common.environment import plain_environment

        if jobs is not None and jobs < 1:
            raise RoostError("The number of jobs must be at least 1.")
        with ForkServer(plain_environment()) as fork_server:  # first, so that it starts up while the rest loads
            from roost.control.launch import run_here

            return run_here(self._origin_to_run(), self._layout, checked(options), jobs, fork_server, progress, _warn)

    @seldom_collected()
    def submit(
        self, wait: bool = False, progress: Watcher | None = None, attached: bool = False, **options: Unpack[RunOptions]
    ) -> Status:
        """Run on the pool. The run goes on without this process, unless its steward is `attached` to it."""
        from roost.control.submitting import submit, submit_attached
        from roost.control.waiting import wait_for

        if attached:
            return submit_attached(self._origin_to_run(), self._layout, checked(options), progress, _warn)
        submit(self._origin_to_run(), self._layout, checked(options), _warn)
        return wait_for(self._layout, progress) if wait else self.status()

    @seldom_collected()
    def compile(self, **options: Unpack[RunOptions]) -> Path:
        """Write the DAG, and return its path for condor_submit_dag."""
        from roost.control.submitting import compile_dag

        return compile_dag(self._origin_to_run(), self._layout, checked(options), _warn)

    @seldom_collected()
    def check(self, **options: Unpack[RunOptions]) -> list[Forecast]:
        """What a run would do in each step, and why. Nothing is written."""
        from roost.plan.reruns.forecast import forecast

        check_owner(self._layout, self._path())
        return list(forecast(self._dry_run(options)))

    def lock(self, update: bool = False) -> list[str]:
        """Pin and build the steps' `software`, and with `update` choose versions afresh. Returns what changed."""
        from roost.control.locking import lock_experiment

        return list(lock_experiment(self._dry_run({}), update))

    def wait(self, progress: Watcher | None = None) -> Status:
        """Wait until the current run, if any, has ended."""
        from roost.control.waiting import wait_for

        return wait_for(self._existing(), progress)

    def status(self) -> Status:
        from roost.store.retirement import superseded_size

        return read_status(self._existing())._replace(superseded=superseded_size(self._layout))

    @seldom_collected()
    def results(self, step: str, all: bool = False) -> Rows:
        """The successful tasks' rows in sweep order, or with `all` every task's, with details."""
        from roost.common.values import python_of
        from roost.results.rows import Rows

        names, rows = self._table(step, all)
        return Rows(names, ({name: python_of(row[name]) if name in row else None for name in names} for row in rows))

    @seldom_collected()
    def export(self, step: str, out: BinaryIO, format: str = "csv", all: bool = False) -> None:
        """Write the same rows as csv, json, parquet or xlsx."""
        from roost.results.export import export

        export(*self._table(step, all), format, out)

    @seldom_collected()
    def logs(self, step: str, where: Mapping[str, Any] | None = None) -> Iterator[TaskLog]:
        """Of the tasks with these parameters; by default of the failed ones."""
        from roost.view.logs import task_logs

        return task_logs(self._existing(step), step, texts_of(where))

    def history(self, step: str | None = None, where: Mapping[str, Any] | None = None) -> list[Happening]:
        """What has happened and why, oldest first: to the run, to one step, or to its tasks with these parameters."""
        from roost.view.history import history

        return list(history(self._existing(), step, texts_of(where)))

    def follow(self, step: str, where: Mapping[str, Any] | None = None) -> Iterator[TaskLog]:
        """One task's log so far, each time that it grows."""
        from roost.view.logs import follow

        return follow(self._existing(step), step, texts_of(where) or {})

    @seldom_collected()
    def replay(self, step: str, where: Mapping[str, Any] | None = None) -> TaskLog:
        """Run one task here, by default the first that failed, and keep its scratch folder. No result changes."""
        from roost.control.replay import replay_task

        return replay_task(self._origin(), self._existing(step), step, texts_of(where))

    @seldom_collected()
    def cancel(self) -> bool:
        """Stop the current run, keeping what has finished. Returns whether there was one."""
        from roost.control.cancel import cancel

        return cancel(self._existing())

    def clean(self, results: bool = False) -> int:
        """Delete superseded results, scratch and caches, and with `results` all it made. Returns the bytes freed."""
        from roost.control.clean import clean

        return clean(self._existing(), results)

    def adopt(self) -> None:
        """Take over a results folder that was this experiment's under another name."""
        self._origin().check()
        refuse_step_folder(self._layout)
        if not self._layout.state.is_dir():
            raise RoostError(f"{self.folder} is no results folder. Name the one to adopt with --dir.")
        self._ran_as = None
        file = str(self._path()) if self.file else None
        write_owner(self._layout, Owner(file, str(self.folder), self._digest()))

    def drain(self, host: str, wait: bool = False) -> list[str]:
        """From now on, give the host only tasks that no other can run. Returns the steps that still need it."""
        from roost.control.drain import drain

        return drain(self._existing(), host, wait)

    def undrain(self, host: str) -> None:
        from roost.control.drain import undrain

        undrain(self._existing(), host)

    @seldom_collected()
    def report(self, path: StrPath | None = None) -> Path:
        """Write one self-contained HTML page about the last run."""
        from roost.report import write_report

        return write_report(self._existing(), Path(path) if path else None)

    def graph(self, format: str = "text") -> str:
        """The steps as a picture: text, svg or dot."""
        from roost.report import draw_steps

        return draw_steps(self._dry_run({}), format)

    def _dry_run(self, options: RunOptions) -> Run:
        from roost.plan.run import Run, new_context

        return Run(self._origin(), self.folder, checked(options), new_context(self.folder, False), dry=True)

    def _origin(self) -> Origin:
        from roost.plan.run import Origin

        file = self.file and (self.file if os.getcwd() == self._started_in else self._base / self.file.name)
        return Origin(str(file) if file else None, str(self._base), self._document)

    def _origin_to_run(self) -> Origin:
        self._ran_as = self._digest()
        return self._origin()._replace(digest=self._ran_as)

    def _path(self) -> Path | None:
        return self.file and self._base / self.file.name

    def _digest(self) -> str:
        if self._document is None:
            return ""
        from roost.plan.identity import dict_digest

        return dict_digest(self._document, str(self._base), self._layout)

    def _existing(self, step: str | None = None) -> Layout:
        if self.file and not self._layout.state.exists() and not (self._base / self.file.name).is_file():
            raise RoostError(f"{self.file}: there is no such file. Name an experiment file.")
        check_reader(self._layout, self._path(), self._ran_as or self._digest(), step)
        return self._layout

    def _table(self, step: str, all: bool) -> Table:
        from roost.store.tables import stored_table
        from roost.view.logs import find_step

        return stored_table(find_step(self._existing(step), step)[1], all)


def _warn(text: str) -> None:
    """As a warning at the line that called roost."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("roost", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
