"""The fork server: a Python that holds installed libraries and none of the user's code. Each call is a fork of it."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from roost.common.failure import Failure, TaskError
from roost.runner.work.calls import exchange, exiting
from roost.runner.work.calls.exchange import EXCHANGE, ORDERS, REPLIES, REPLY, Preload
from roost.runner.work.calls.function import Function, failure_for
from roost.runner.work.calls.modules import extend_path, load, locate, remove_modules, run_module
from roost.runner.work.calls.recorder import Installed, Recorder
from roost.runner.work.columns import returned_columns


class ForkServer:
    """For one module. It starts in the scratch folder.

    A fork must copy every page that it writes to, which is most of a quick call's cost. So the worker works out
    what it can beforehand, and messages are taken apart as plain tuples.
    """

    def __init__(self, where: str) -> None:
        self._scratch = os.getcwd()
        self._location = locate(where)
        self._installed = Installed(self._scratch, "" if where.endswith(".py") else where.partition(".")[0])
        self._recorder = Recorder(self._installed)
        self._reseeders: list[Callable[[], object]] = []
        self._exit = ctypes.PyDLL(None).exit  # C's, which flushes the files of C and Fortran code
        sys.path[:] = [self._scratch, *filter(None, sys.path)]
        extend_path(self._location)

    def serve(self) -> None:
        gc.freeze()
        while order := os.read(ORDERS, 1):
            if order == exchange.PRELOAD:
                self._preload()
                os.write(REPLIES, REPLY.pack(0, 0))
            elif pid := os.fork():
                _, status, usage = os.wait4(pid, 0)
                os.write(REPLIES, REPLY.pack(status, usage.ru_maxrss))
            else:
                self._be_the_call()

    def _preload(self) -> None:
        """Answers with the library that has spoilt this server, if one has."""
        wanted = Preload(*exchange.get(EXCHANGE, is_answer=False) or ())
        self._recorder.cache.update(wanted.compiled)
        spoiler = ""
        if wanted.libraries:
            with self._without_users_folders():
                from roost.runner.work.calls.preloading import Unfit, preload
            os.chdir(self._scratch)
            try:
                self._reseeders += preload(wanted.libraries, wanted.unfit, self._installed)
            except Unfit as unfit:
                spoiler = unfit.args[0]
        for path in [path for path in sys.path_importer_cache if path.startswith(self._scratch)]:
            del sys.path_importer_cache[path]
        gc.freeze()
        exchange.put(EXCHANGE, (spoiler,), is_answer=True)

    def _be_the_call(self) -> None:
        try:
            pid = os.getpid()
            os.close(ORDERS)
            os.close(REPLIES)
            columns, failure = self._call(*exchange.get(EXCHANGE, is_answer=False) or ())
            libraries, unfit, own_modules = self._recorder.sorted_imports()
            if os.getpid() == pid:  # and not a fork of the user's that has returned too
                exchange.put(EXCHANGE, (columns, failure, libraries, unfit, self._recorder.compiled), is_answer=True)
            exiting.finish([*own_modules, self._location.name])
            self._exit(0)
        except BaseException:
            sys.__excepthook__(*sys.exc_info())
        finally:
            os._exit(1)

    def _call(
        self,
        name: str,
        arguments: dict[str, Any],
        variables: dict[str, str],
        is_typical: bool,
        neighbours: list[str],
        is_compiled: bool,
    ) -> tuple[dict[str, str], TaskError | None]:
        """Takes a Request's fields. Returns the columns and the failure."""
        os.chdir(self._scratch)
        if variables:
            os.environ.update(variables)
        for reseed in self._reseeders:
            reseed()
        if neighbours and (shadowed := sys.modules.keys() & neighbours):
            remove_modules(shadowed)
        self._recorder.start(is_steady=is_typical)
        try:
            function = Function(getattr(self._load(is_compiled), name))
            self._recorder.is_steady = False
            return returned_columns(function.call(arguments)), None
        except Failure as failed:
            return {}, failed.as_dict()
        except BaseException as error:
            with self._without_users_folders():
                return {}, failure_for(error, sys.__stderr__ or sys.stderr).as_dict()
        finally:
            self._recorder.stop()

    def _load(self, is_compiled: bool) -> ModuleType:
        script = self._location.script
        return (
            run_module(self._location.name, script, self._recorder.cache[script][1])
            if is_compiled
            else load(self._location)
        )

    @contextmanager
    def _without_users_folders(self) -> Iterator[None]:
        """For roost's own imports, which a file of the user's mustn't stand in for."""
        whole = list(sys.path)
        sys.path[:] = [path for path in whole if not path.startswith(self._scratch)]
        yield
        sys.path[:] = whole


def main() -> None:
    where = sys.argv.pop()
    sys.dont_write_bytecode = True
    for descriptor in (ORDERS, REPLIES, EXCHANGE):
        os.set_inheritable(descriptor, False)
    ForkServer(where).serve()
    os._exit(0)
