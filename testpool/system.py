"""Small tools for changing the machine."""

import fcntl
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Word = str | Path


class PoolError(Exception):
    """The pool could not be installed, started or changed."""


def say(message: str) -> None:
    print(f"testpool: {message}", file=sys.stderr, flush=True)


def call(*argv: Word, input: str = "", cwd: Path | None = None) -> str:
    """Run a command that must succeed, and return its output. Other users can read what it creates."""
    done = subprocess.run(argv, input=input, cwd=cwd, capture_output=True, text=True, umask=0o022)
    if done.returncode:
        raise PoolError(f"{shlex.join(map(str, argv))} failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def wait_for(probe: Callable[[], T | None], what: str, timeout: float = 60, interval: float = 0.1) -> T:
    """Poll until `probe` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return found


@contextmanager
def exclusive(path: Path, what: str) -> Iterator[None]:
    """Hold a machine-wide lock, which the kernel releases if this process dies."""
    make_folder(path.parent)
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for {what}, held by {path.read_text()}")
            fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(0)
        file.write(f"process {os.getpid()} ({shlex.join(sys.orig_argv)[:200]})")
        file.flush()
        yield


def make_folder(path: Path, mode: int = 0o755, owner: str | None = None) -> Path:
    """Create a folder and its parents, whatever the umask."""
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(exist_ok=True)
    path.chmod(mode)
    if owner:
        user = pwd.getpwnam(owner)
        os.chown(path, user.pw_uid, user.pw_gid)
    return path


def write_public(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o644)


def empty_folder(path: Path) -> None:
    for entry in path.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def need_packages(*names: str) -> None:
    """Install those of these Debian packages that are missing."""
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *names]
    if subprocess.run(query, capture_output=True, text=True).stdout.split() == ["installed"] * len(names):
        return
    say(f"installing {', '.join(names)}")
    call("apt-get", "update")
    apt = ["apt-get", "install", "--yes", "--no-install-recommends", "-oDPkg::Lock::Timeout=300"]
    call("env", "DEBIAN_FRONTEND=noninteractive", *apt, *names)


def need_user(name: str, *options: str) -> None:
    try:
        pwd.getpwnam(name)
    except KeyError:
        call("useradd", *options, name)
