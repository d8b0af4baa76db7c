"""Install HTCondor from any Debian suite, whichever one this machine runs.

The suite is bootstrapped into a folder, and HTCondor's programs are relinked against that folder's loader and
libraries. They then run outside a chroot, so jobs see this machine's own bash and python3.
"""

import platform
import subprocess
from pathlib import Path

from testpool.layout import RELEASES
from testpool.system import call, make_folder, need_packages, say

SUITES = ("trixie", "testing")  # HTCondor 23.9 and 25.x


def tools(suite: str) -> Path:
    """A folder for PATH with HTCondor's commands, and none of the suite's others."""
    return RELEASES / suite / "bin-only"


def install(suite: str) -> None:
    root = RELEASES / suite
    if not (root / ".ready").exists():
        say(f"installing HTCondor from Debian {suite} in {root}; this takes a minute, once")
        need_packages("debootstrap", "patchelf")
        _unpack(suite, root)
        _relink(suite, root)
        (root / ".ready").touch()


def _unpack(suite: str, root: Path) -> None:
    call("rm", "-rf", "--one-file-system", root)
    make_folder(root)
    # Private mounts vanish with the command, even if it is killed halfway.
    call("unshare", "--mount", "debootstrap", "--variant=minbase", suite, root)
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\n# Installing a package must not start its daemons.\nexit 101\n")
    policy.chmod(0o755)
    inside = ["unshare", f"--root={root}", "--mount-proc", "env", "DEBIAN_FRONTEND=noninteractive"]
    call(*inside, "apt-get", "install", "--yes", "--no-install-recommends", "condor")


def _relink(suite: str, root: Path) -> None:
    lib = root / "usr/lib"
    native = lib / f"{platform.machine()}-linux-gnu"
    search_path = ":".join(map(str, [native, lib, lib / "condor", native / "condor"]))
    loader = next(native.glob("ld-linux*"))
    commands = make_folder(tools(suite))
    for name in call("chroot", root, "dpkg", "--listfiles", "condor").splitlines():
        path = root / name.removeprefix("/")
        if not _is_elf(path):
            continue
        if path.parent.name in ("bin", "sbin"):
            (commands / path.name).symlink_to(path)
        if not path.is_symlink():
            # Static programs refuse both edits and libraries the second; neither needs them.
            for edit in (["--force-rpath", "--set-rpath", search_path], ["--set-interpreter", str(loader)]):
                subprocess.run(["patchelf", *edit, path], capture_output=True)


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
