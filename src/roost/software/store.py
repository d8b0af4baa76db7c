"""What has been built or pulled for this user, kept so that later runs need no network.

    built/DIGEST/   an environment as it travels
    pulled/DIGEST   an image, by its URL
    unpacked/       environments for this machine's own tasks
    work/           the one job under way, whose results are renamed into place

The other folders are py-rattler's.
"""

import errno
import fcntl
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from roost.common.folders import remove
from roost.common.manifest import BLOB_SIZE
from roost.humanize import counted, listed
from roost.runner.host import processes
from roost.runner.software import installs
from roost.runner.software.archive import unpack
from roost.runner.software.container import find_apptainer
from roost.software.lock import Locked, digest_of_packages
from roost.software.request import Request, SoftwareError, require_extra, without_credentials

ARCHIVE, PYTHON, SIZE = "environment", "python.tar.gz", "unpacked-size"  # the files of a built environment


class Job(NamedTuple):
    """For the builder: to solve the request, or to build what is `locked`."""

    request: Request
    locked: Locked | None
    work: str
    cache: str


class SoftwareStore:
    def __init__(self) -> None:
        self.folder = Path(os.path.realpath(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"), "roost")

    def solve(self, request: Request) -> Locked:
        require_extra()
        with self._working() as (work, lock):
            wanted = [without_credentials(line) for line in (*request.conda, *request.pip) if not line.startswith("-")]
            tell(f"choosing versions for {listed(wanted) or 'Python'}")
            return self._ask_builder(Job(request, None, str(work), str(self.folder)), lock)

    def built(self, locked: Locked) -> Path:
        """It may not be there yet."""
        return self.folder / "built" / digest_of_packages(locked)

    def build(self, request: Request, locked: Locked) -> Path:
        built = self.built(locked)
        if not built.exists():
            require_extra()
            with self._working() as (work, lock):
                if not built.exists():
                    tell(f"building an environment of {counted(len(locked['conda']) + len(locked['pip']), 'package')}")
                    self._ask_builder(Job(request, locked, str(work), str(self.folder)), lock)
                    built.parent.mkdir(exist_ok=True)
                    work.rename(built)
        return built

    def unpack(self, built: Path) -> str:
        """Returns the environment's folder."""

        def fill(path: str, is_shared: bool) -> None:
            tell("unpacking")
            with (built / ARCHIVE).open("rb") as archive:
                unpack(iter(lambda: archive.read(BLOB_SIZE), b""), path)

        path = f"{self.folder}/unpacked/{built.name}"
        try:
            installs.install(path, fill)
        except OSError as error:
            raise self._trouble(f"{built} can't be unpacked", error) from None
        return path

    def pulled(self, url: str) -> Path:
        """It may not be there yet."""
        return self.folder / "pulled" / hashlib.sha256(without_credentials(url).encode()).hexdigest()[:24]

    def pull(self, url: str, again: bool = False) -> Path:
        image = self.pulled(url)
        if again or not image.exists():
            apptainer = find_apptainer(os.environ.get("PATH", ""))
            if not apptainer:
                raise SoftwareError("pulling an image needs Apptainer here. Install it, or name an image file.")
            with self._working() as (work, lock):
                tell(f"pulling {without_credentials(url)}")
                words = [apptainer, "pull", "--disable-cache", f"--tmpdir={work}", f"{work}/image"]
                done = _run([*words, os.path.expandvars(url)], "", lock, subprocess.STDOUT)
                if done.returncode:
                    raise SoftwareError(without_credentials(f"{url} can't be pulled.\n{done.stdout[-2000:].strip()}"))
                image.parent.mkdir(exist_ok=True)
                (work / "image").rename(image)
        return image

    @contextmanager
    def _working(self) -> Iterator[tuple[Path, int]]:
        """An empty folder, and the lock on it."""
        work = self.folder / "work"
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with (self.folder / "work.lock").open("ab") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    tell("waiting for another roost command, which is building")
                    fcntl.flock(lock, fcntl.LOCK_EX)
                remove(str(work))
                work.mkdir()
                try:
                    yield work, lock.fileno()
                finally:
                    remove(str(work))
        except OSError as error:
            raise self._trouble(f"{self.folder} can't be written", error) from None

    def _ask_builder(self, job: Job, lock: int) -> Locked:
        done = _run([sys.executable, "-P", "-m", "roost.software.builder"], json.dumps(job), lock, None)
        answer: Locked | str = json.loads(done.stdout or f'"its builder ended with status {done.returncode}."')
        if not isinstance(answer, str):
            return answer
        for number in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(number) in answer or f"os error {number})" in answer:
                raise OSError(number, os.strerror(number))
        raise SoftwareError(answer)

    @staticmethod
    def _trouble(what: str, error: OSError) -> SoftwareError:
        return SoftwareError(f"{what}: {error.strerror or error}. Clear that folder, or set XDG_CACHE_HOME to another.")


def _run(words: Sequence[str], text: str, lock: int, errors: int | None) -> subprocess.CompletedProcess[str]:
    """The program holds the lock too, in case we are killed outright. Nothing of it outlasts a Ctrl-C."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
    with subprocess.Popen(
        words, **pipes, pass_fds=[lock], text=True, errors="replace", start_new_session=True
    ) as child:  # type: ignore[call-overload]
        try:
            printed = child.communicate(text)[0]
        except BaseException:
            processes.kill([-child.pid])
            child.wait()
            raise
    return subprocess.CompletedProcess(words, child.returncode, printed)


def tell(news: str, passing: bool = False) -> None:
    """`passing` news is only for a terminal, where the next replaces it."""
    if sys.stderr.isatty():
        print(f"\x1b[Ksoftware: {news}", end="\r" if passing else "\n", file=sys.stderr, flush=True)
    elif not passing:
        print(f"software: {news}", file=sys.stderr, flush=True)
