"""One host: its private view of the filesystem, its daemons and its processes."""

import os
import pwd
import shlex
import signal
import stat
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testpool import network, release
from testpool.layout import ACCESS_POINT, CHECKOUT, CONDOR, DISKS, HOMES, HOST_NAMES, USERS, VENV, WORK
from testpool.site import Site
from testpool.system import Word, call, make_folder, wait_for, write_public

DATA_FOLDERS = ("data", "scratch")
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_ACCESS_POINT_ONLY = (CHECKOUT, WORK, HOMES, *map(Path, ["/home", "/root", "/tmp", "/var/tmp", "/dev/shm"]))


@dataclass(frozen=True)
class Process:
    pid: int  # the same inside and outside the pool
    user: str
    command: str
    cpu_seconds: float


class Host:
    def __init__(self, name: str, site: Site) -> None:
        self.name = name
        self.site = site
        self.disk = DISKS / name
        self.condor = CONDOR / name

    def create(self) -> None:
        """Make the host's disks, and start the idle process that keeps its mounts through crashes."""
        for folder in ("log", "lock", "spool", "spool2", "execute"):
            make_folder(self.condor / folder, owner="condor")
        write_public(self.condor / "config", self.site.condor_config(self.name))
        steps = [f"hostname {self.name}", *self._mounts(), "{ sleep infinity >/dev/null 2>&1 & echo $!; }"]
        isolate = ["nsenter", f"--net={network.namespace(self.name)}", "unshare", "--mount", "--uts"]
        anchor = call("setsid", *isolate, "--propagation=slave", "sh", "-c", " && ".join(steps), cwd=Path("/"))
        (self.condor / "anchor.pid").write_text(anchor)

    def _mounts(self) -> list[str]:
        binds = {Path("/etc/hosts"): HOST_NAMES}
        for name in DATA_FOLDERS:
            binds[Path("/", name)] = make_folder(self.disk / name, 0o1777)
        if self.name != ACCESS_POINT:
            for number, folder in enumerate(filter(Path.is_dir, _ACCESS_POINT_ONLY)):
                binds[folder] = make_folder(self.disk / "private" / str(number), 0o1777)
        if self.site.apptainer:  # mounting an image needs this device, which a real host opens to everyone
            binds[Path("/dev/fuse")] = self.disk / "fuse"
            os.mknod(self.disk / "fuse", stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
            (self.disk / "fuse").chmod(0o666)
        # Deepest first, since one hidden folder may lie in another.
        targets = sorted(binds, key=lambda path: -len(path.parts))
        mounts = [shlex.join(["mount", "--bind", str(binds[target]), str(target)]) for target in targets]
        return [*mounts, f"mount -t tmpfs -o ro,mode=755 other-disks {DISKS}"]

    @property
    def anchor(self) -> int:
        return int((self.condor / "anchor.pid").read_text())

    def command(self, argv: Sequence[Word], user: str = "root", cwd: Word = "/") -> list[Word]:
        """Wrap a command to run here. Every wrapper execs the next, so signals reach the command itself."""
        enter = ["/usr/bin/nsenter", f"--target={self.anchor}", "--net", "--mount", "--uts", f"--wdns={cwd}"]
        become = ["/usr/bin/setpriv", f"--reuid={user}", f"--regid={pwd.getpwnam(user).pw_gid}", "--init-groups"]
        return [*enter, *become, *argv]

    def environment(self, user: str) -> Mapping[str, str]:
        at_home = self.name == ACCESS_POINT and user in USERS
        roost = f"{VENV}/bin:" if at_home else ""
        return {
            "PATH": f"{roost}{release.tools(self.site.suite)}:{_SYSTEM_PATH}",
            "CONDOR_CONFIG": str(self.condor / "config"),
            "HOME": str(HOMES / user) if at_home else "/",
            "USER": user,
            "LOGNAME": user,
            "LANG": "C.UTF-8",
        }

    def boot(self) -> None:
        with (self.condor / "log/Console").open("a") as console:
            master = subprocess.Popen(
                self.command(["condor_master", "-f"]),
                env=self.environment("root"),
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
                umask=0o022,
            )
        threading.Thread(target=master.wait, daemon=True).start()  # reaps it after a crash

    def crash(self) -> None:
        anchor = self.anchor
        kill_all(lambda: [pid for pid in network.pids([self.name]) if pid != anchor])

    def processes(self) -> list[Process]:
        return [process for pid in network.pids([self.name]) if (process := describe(pid))]

    def mount_tmpfs(self, folder: Word, size: str) -> None:
        """Cover a folder with an empty one of the same owner and mode."""
        script = 'mount -t tmpfs -o "size=$2,$(stat -c uid=%u,gid=%g,mode=%a "$1")" small "$1"'
        call(*self.command(["sh", "-c", script, "sh", folder, size]))

    def hide_python(self) -> None:
        """Delete python* from this host's view, through overlays that leave the machine's own alone."""
        for folder in (Path("/usr/bin"), Path("/usr/local/bin")):
            layer = make_folder(self.condor / "no-python" / folder.parent.name)
            for program in folder.glob("python*"):
                os.mknod(layer / program.name, stat.S_IFCHR, 0)  # an overlay's mark for a deleted file
            call(*self.command(["mount", "-t", "overlay", "-o", f"lowerdir={layer}:{folder}", "overlay", folder]))


def kill_all(find: Callable[[], list[int]]) -> None:
    """Kill what `find` lists until it lists nothing. All stop first, so that none can react to another's death."""

    def sweep() -> bool:
        pids = find()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        return not pids

    wait_for(sweep, "the pool's processes to die", interval=0.01)


def describe(pid: int) -> Process | None:
    """None if the process has gone."""
    folder = Path("/proc", str(pid))
    try:
        command = (folder / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace").strip()
        fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
        # The real user: daemons that act for a job's owner change only their effective one.
        uid = int((folder / "status").read_bytes().partition(b"\nUid:")[2].split()[0])
    except OSError:
        return None
    ticks = int(fields[11]) + int(fields[12])
    return Process(pid, pwd.getpwuid(uid).pw_name, command, ticks / os.sysconf("SC_CLK_TCK"))
