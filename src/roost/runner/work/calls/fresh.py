"""The worker's side of fresh calls: it keeps a fork server for each module, and tells it what to have ready."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from roost.common.failure import CRASH, Failure
from roost.runner.entry import python_arguments
from roost.runner.host import processes
from roost.runner.ipc.slot import MOST_SERVERS, Slot
from roost.runner.work.calls import exchange
from roost.runner.work.calls.exchange import Outcome, Preload, Request
from roost.runner.work.calls.modules import importable, locate
from roost.runner.work.children import Children, high_descriptor, high_pipe
from roost.runner.work.logs import Log


class _Died(Exception):
    """Its argument is the server's status."""


class _Server:
    """A module's fork server, and what is known of the module, which outlasts the server's process."""

    def __init__(self, where: str, own_env: Mapping[str, str]) -> None:
        self.where = where
        self.own_env = own_env
        self.pid = 0
        self.orders = self.replies = -1
        self.known = Preload({}, set(), {})
        self.has_news = False
        self.can_preload = True
        self.is_inherited = False  # from an earlier step, and not yet found to suit this one
        self.location = locate(where)
        self._neighbours: list[str] | None = None

    def neighbours(self, is_typical: bool) -> list[str]:
        if self._neighbours is None or not is_typical:
            names = importable(self.location.folder) if os.path.isdir(self.location.folder) else []
            self._neighbours = [name for name in names if not self.location.script or name != self.location.name]
        return self._neighbours

    def adopt(self) -> bool:
        """Whether it suits a new step, whose inputs are in place.

        Other code might not import these libraries, and what a module sets for them may come from other inputs.
        """
        self.is_inherited, self._neighbours = False, None
        if self.pid and os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):  # killed while idle
            return False
        if self.location != locate(self.where) or any(self.known.libraries.values()):
            return False
        return all(_contents(path) == source for path, (source, _) in self.known.compiled.items())

    def has_compiled_script(self) -> bool:
        if self.location.script not in self.known.compiled:
            return False
        return _contents(self.location.script) == self.known.compiled[self.location.script][0]

    def learn(self, outcome: Outcome) -> None:
        self.known.unfit.update(outcome.unfit)
        for name, settings in outcome.libraries.items():
            if self.can_preload and name not in self.known.libraries:
                self.known.libraries[name] = settings
                self.has_news = True
        for path, compiled in outcome.compiled.items():
            if path not in self.known.compiled:  # a file that differs from task to task isn't worth following
                self.known.compiled[path] = compiled
                self.has_news = True


class FreshCalls:
    def __init__(self, slot: Slot, children: Children) -> None:
        self.peak = 0  # of the last call, in bytes
        self.status = 0  # of its process, as `os.wait` gives it
        self._slot = slot
        self._children = children
        self._environment = dict(os.environ)  # before a `reuse` stage can change it
        self._servers: dict[str, _Server] = {}
        path = f"{slot.folder}/exchange"
        self._exchange = high_descriptor(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))

    def run(
        self,
        target: str,
        arguments: dict[str, Any],
        variables: dict[str, str],
        own_env: dict[str, str],
        is_typical: bool,
        logs: Sequence[Log],
    ) -> dict[str, str]:
        """Returns the call's columns. `variables` are roost's own, and `own_env` what of `env` varies by task.

        A call is typical if the scratch folder holds just the inputs that every task has.
        """
        where, _, function = target.rpartition(":")
        self.peak = 0
        self._children.reset_streams()
        server = self._server_for(where, own_env, is_typical)
        variables = {name: text for name, text in variables.items() if text != self._environment.get(name, "")}
        neighbours = server.neighbours(is_typical)
        request = Request(function, arguments, variables, is_typical, neighbours, server.has_compiled_script())
        try:
            if server.has_news or not server.pid:
                self._prepare(server, logs)
            status, peak_kb = self._order(server, exchange.CALL, request, logs)
        except _Died as death:
            status, peak_kb = death.args[0], 0
        self.peak, self.status = peak_kb * 1024, status
        answer = None if status else exchange.get(self._exchange, is_answer=True)
        if answer is None:
            raise Failure(CRASH, f"its process ended with {processes.how_it_ended(status)}", 139)
        outcome = Outcome(*answer)
        server.learn(outcome)
        if outcome.failure:
            raise Failure(**outcome.failure)
        return outcome.columns

    def begin_step(self, targets: Sequence[str]) -> None:
        """An earlier step's server is kept only for a module that this step calls too."""
        called = {target.rpartition(":")[0] for target in targets}
        for where, server in list(self._servers.items()):
            server.is_inherited = True
            if where not in called:
                self._stop(self._servers.pop(where))

    def _server_for(self, where: str, own_env: dict[str, str], is_typical: bool) -> _Server:
        """Python and its libraries read some variables only as they start, so other values need another server."""
        server = self._servers.get(where)
        if server and server.is_inherited and not server.adopt():
            self._stop(self._servers.pop(where))
            server = None
        if server and server.own_env == own_env and (is_typical or server.location == locate(where)):
            return server
        if server or len(self._servers) == MOST_SERVERS:
            self._stop(self._servers.pop(where if server else next(reversed(self._servers))))
        self._servers[where] = _Server(where, own_env)
        return self._servers[where]

    def _prepare(self, server: _Server, logs: Sequence[Log]) -> None:
        while True:
            if not server.pid:
                self._start(server)
            if not (server.known.libraries or server.known.compiled):
                break
            try:
                self._order(server, exchange.PRELOAD, server.known, logs)
            except _Died:
                if self._slot.verdict() or not server.known.libraries:
                    raise
                server.known.libraries.clear()
                server.can_preload = False
                continue
            (spoiler,) = exchange.get(self._exchange, is_answer=True) or ("",)
            if not spoiler:
                break
            server.known.unfit.add(spoiler)
            self._stop(server)
        server.has_news = False

    def _order(self, server: _Server, order: bytes, message: Request | Preload, logs: Sequence[Log]) -> tuple[int, int]:
        exchange.put(self._exchange, message, is_answer=False)
        with suppress(BrokenPipeError):
            os.write(server.orders, order)
        self._children.wait(server.replies, server.pid, logs)
        reply = os.read(server.replies, exchange.REPLY.size)
        if not reply or self._slot.verdict():  # a verdict may have killed it just after it replied
            raise _Died(self._stop(server))
        return exchange.REPLY.unpack(reply)

    def _start(self, server: _Server) -> None:
        their_orders, server.orders = high_pipe()
        server.replies, their_replies = high_pipe()
        moves = [(their_orders, exchange.ORDERS), (their_replies, exchange.REPLIES)]
        moves.append((self._exchange, exchange.EXCHANGE))
        words = [sys.executable, *_own_options(), python_arguments("work.calls.server")[-1]]
        environment = {**self._environment, **server.own_env}
        server.pid = self._children.spawn(sys.executable, [*words, server.where], environment, moves)
        os.close(their_orders)
        os.close(their_replies)
        self._children.servers.add(server.pid)
        self._slot.set_servers([each.pid for each in self._servers.values()])

    def _stop(self, server: _Server) -> int:
        if not server.pid:
            return 0
        pid, server.pid = server.pid, 0
        os.close(server.orders)
        os.close(server.replies)
        return self._children.stop_server(pid)


def _contents(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return None


def _own_options() -> list[str]:
    """This Python's, up to -c. An `interpreter` that is a script may have added some."""
    words = os.fsdecode(processes.read_proc("self/cmdline")).split("\0")
    return words[1 : words.index("-c") + 1]
