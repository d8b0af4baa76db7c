"""The pool as tests use it: start it, run commands on it, look inside it and break it."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from testpool import machine, network
from testpool.host import DATA_FOLDERS, Host, Process
from testpool.layout import ACCESS_POINT, DOMAIN, HOMES, LOCK, SHARED, SITE, USERS, VENV, WORK
from testpool.site import SECOND_SCHEDD, Site
from testpool.system import PoolError, Word, call, empty_folder, exclusive, make_folder, wait_for
from testpool.venv import EXAMPLE_NEEDS, Venv

Ad = dict[str, Any]
_JOB_USERS = (*USERS, "nobody")


class Pool:
    """A context manager that takes the keywords of `Site`. The machine holds one pool; a second waits its turn."""

    python = str(Venv(VENV).python)  # has roost and what the examples need; visible on every host
    shared = SHARED  # the one folder that every host can write: a stand-in for a network filesystem

    def __init__(self, **site: Any) -> None:
        self.site = Site(**site)
        self.hosts = self.site.execute_hosts
        self._hosts = {name: Host(name, self.site) for name in [ACCESS_POINT, *self.hosts]}
        self._damaged = False
        self._cleanup = ExitStack()

    @classmethod
    def attach(cls) -> Self:
        """The pool that another process holds."""
        if not SITE.exists():
            raise PoolError("no pool is up; start one with: python -m testpool up")
        return cls(**json.loads(SITE.read_text()))

    # Life cycle

    def __enter__(self) -> Self:
        if os.geteuid():
            raise PoolError("the test pool needs root")
        with ExitStack() as cleanup:
            cleanup.enter_context(exclusive(LOCK, "the pool"))
            cleanup.callback(machine.clear)
            machine.install(self.site)
            self.restart()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def restart(self) -> None:
        """Replace the pool with a new one."""
        machine.clear()
        machine.lay_out(self.site)
        for host in self._hosts.values():
            host.create()
        self._hosts[ACCESS_POINT].boot()
        try:
            # A host that boots before the collector listens waits seconds before it tries again.
            collector = self._hosts[ACCESS_POINT].condor / "log/.collector_address"
            wait_for(collector.exists, "the collector", interval=0.02)
            for name in self.hosts:
                self._hosts[name].boot()
            self.install_roost()
            wait_for(self._is_idle, "every host to join", timeout=90, interval=0.2)
        except TimeoutError as error:
            raise PoolError(f"{error}\n{self.diagnosis()}") from None
        self._damaged = False

    def reset(self) -> None:
        """Leave the pool as good as new, by the quickest way."""
        # A restart takes under two seconds, so a pool in any doubt is not worth mending or waiting for.
        if self._damaged or any(map(self.processes, self._hosts)) or not self._is_idle() or self.queue():
            self.restart()
            return
        disks = [host.disk / name for host in self._hosts.values() for name in DATA_FOLDERS]
        for folder in [*disks, *HOMES.iterdir(), SHARED]:
            empty_folder(folder)

    def install_roost(self) -> None:
        """Bring the users' roost up to date with the checkout. Starting a pool does this."""
        Venv(VENV).install_checkout(EXAMPLE_NEEDS)

    def _is_idle(self) -> bool:
        free = 'State == "Unclaimed" && Draining =!= true && DynamicSlot =!= true'
        query = ["-af", "Machine", "Cpus", "TotalCpus", free]
        answers = [self.run(["condor_status", "-pool", f"{host}.{DOMAIN}", *query]) for host in self.site.managers]
        slots = [line for answer in answers for line in answer.stdout.splitlines()]
        missing: dict[str, float] = {}  # by host, the cores that the collector doesn't show as free
        for host, cpus, total, is_free in map(str.split, slots):
            missing[host] = missing.get(host, float(total)) - (int(cpus) if is_free == "true" else 0)
        return (
            list(missing.values()) == [0] * len(self.hosts)
            # The collector remembers a host for a while after it is switched off.
            and all(self._daemons(host, "condor_startd") for host in self.hosts)
            and all(self.run(["condor_q"], env=schedd).returncode == 0 for schedd in self._schedds())
        )

    def _schedds(self) -> list[dict[str, str]]:
        """The environment that selects each."""
        return [{}, {"_CONDOR_SCHEDD_HOST": SECOND_SCHEDD}] if self.site.second_schedd else [{}]

    # Commands

    def popen(
        self,
        argv: Sequence[Word],
        host: str = ACCESS_POINT,
        user: str = "alice",
        cwd: Word | None = None,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> "subprocess.Popen[str]":
        """Start a command in its own process group. Unless `options` say otherwise, its output is piped, as text."""
        environment = {**self._hosts[host].environment(user), **(env or {})}
        command = self._hosts[host].command(argv, user, cwd or environment["HOME"])
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults: dict[str, Any] = {"text": True, "errors": "replace", "start_new_session": True, "umask": 0o022}
        return subprocess.Popen(command, env=environment, **{**streams, **defaults, **options})

    def run(
        self,
        argv: Sequence[Word],
        host: str = ACCESS_POINT,
        user: str = "alice",
        cwd: Word | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = 300,
        input: str | None = None,
        check: bool = False,
    ) -> "subprocess.CompletedProcess[str]":
        """Run a command to its end. `env` adds to a clean login environment."""
        with self.popen(argv, host, user, cwd, env, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if check and process.returncode:
            raise PoolError(f"{list(argv)} on {host} exited with {process.returncode}:\n{stdout}{stderr}")
        return subprocess.CompletedProcess(list(argv), process.returncode, stdout, stderr)

    # Files

    def workdir(self, size: str | None = None, user: str = "alice") -> Path:
        """A new folder with the same path here and on the access point. With a size ("5m"), a disk of its own."""
        folder = Path(tempfile.mkdtemp(prefix="w", dir=WORK))
        if size:
            self._damaged = True
            call("mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder)
        return make_folder(folder, owner=user)

    def disk(self, host: str) -> Path:
        """The folder here that holds the host's /data and /scratch."""
        return self._hosts[host].disk

    def path(self, host: str, path: Word) -> Path:
        """How to reach, from here, any absolute path as the host sees it."""
        return Path(f"/proc/{self._hosts[host].anchor}/root{path}")

    def execute_dir(self, host: str) -> Path:
        """Where HTCondor puts the scratch folders of the host's jobs."""
        return self._hosts[host].condor / "execute"

    # Looking inside

    def queue(self) -> list[Ad]:
        """Every user's job ads."""
        answers = [self.run(["condor_q", "-allusers", "-json"], env=schedd, check=True) for schedd in self._schedds()]
        return [ad for answer in answers for ad in json.loads(answer.stdout or "[]")]

    def traffic(self) -> dict[str, network.Traffic]:
        """The bytes that each host has sent and received since the pool started."""
        return network.traffic()

    def processes(self, host: str, users: Sequence[str] = _JOB_USERS) -> list[Process]:
        return [process for process in self._hosts[host].processes() if process.user in users]

    def diagnosis(self, lines: int = 15) -> str:
        """The queue, the slots and the ends of the daemons' logs."""
        sections = {}
        for query in (["condor_q", "-allusers", "-nobatch"], ["condor_q", "-allusers", "-hold"], ["condor_status"]):
            with suppress(subprocess.TimeoutExpired):
                answer = self.run(query, timeout=10)
                sections[" ".join(query)] = answer.stdout + answer.stderr
        for host in self._hosts.values():
            for pattern in ("Console", "MasterLog", "SchedLog", "ShadowLog", "StartLog", "StarterLog.slot*"):
                for log in sorted(host.condor.glob(f"log/{pattern}")):
                    tail = log.read_text(errors="replace").splitlines()[-lines:]
                    sections[f"{host.name}: {log.name}"] = "\n".join(tail)
        return "\n".join(f"--- {title}\n{text.strip()}" for title, text in sections.items() if text.strip())

    def _daemons(self, host: str, name: str) -> list[Process]:
        return [process for process in self._hosts[host].processes() if process.command.startswith(name)]

    # Faults: each lasts until it is undone, or until `reset`

    def crash(self, host: str) -> None:
        """Kill everything on a host at once. Its disks survive."""
        self._damaged = True
        self._hosts[host].crash()

    def boot(self, host: str) -> None:
        """Start a crashed host's daemons, without waiting for them."""
        self._hosts[host].boot()

    def reboot(self, host: str = ACCESS_POINT) -> None:
        """Crash and boot a host. For the access point, wait until the schedd answers."""
        self.crash(host)
        self.boot(host)
        if host == ACCESS_POINT:
            self._wait_for_schedd()

    def restart_schedd(self) -> None:
        """Restart the schedd as an administrator would, and wait until the new one answers."""
        self._damaged = True
        old = {process.pid for process in self._daemons(ACCESS_POINT, "condor_schedd")}
        self.run(["condor_restart", "-fast", "-daemon", "schedd"], user="root", check=True)
        wait_for(lambda: {p.pid for p in self._daemons(ACCESS_POINT, "condor_schedd")} - old, "a new schedd")
        self._wait_for_schedd()

    def _wait_for_schedd(self) -> None:
        wait_for(lambda: self.run(["condor_q"]).returncode == 0, "the schedd to answer", interval=0.2)

    def unplug(self, host: str) -> None:
        self._damaged = True
        network.set_cable(host, plugged=False)

    def plug(self, host: str) -> None:
        network.set_cable(host, plugged=True)

    def limit_sending(self, host: str, rate: str) -> None:
        """To a rate such as "16mbit"."""
        self._damaged = True
        network.limit_sending(host, rate)

    def firewall(self, *hosts: str, reject: bool = False) -> None:
        """Cut execute hosts (by default all) off from the others. Packets vanish, or with `reject` are refused."""
        self._damaged = True
        for host in hosts or self.hosts:
            network.admit_only_access_point(host, "reject" if reject else "drop")

    def hide_python(self, host: str) -> None:
        self._damaged = True
        self._hosts[host].hide_python()

    def small_disk(self, host: str, size: str, folder: Word | None = None) -> None:
        """Mount an empty disk ("5m") on a host: by default where its jobs run. `path` reaches it from here."""
        self._damaged = True
        self._hosts[host].mount_tmpfs(folder or self.execute_dir(host), size)
