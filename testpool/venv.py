"""Virtual environments that any user can run, wherever the checkout lies."""

import hashlib
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from testpool.layout import CHECKOUT
from testpool.system import call, exclusive, need_packages, say

SYSTEM_PYTHON = "/usr/bin/python3"
EXAMPLE_NEEDS = ("numpy", "uproot", "optuna", "fsspec-xrootd", "xrootd")


class Venv:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.bin = folder / "bin"
        self.python = self.bin / "python"

    def require(self, requirements: Sequence[str]) -> None:
        """Create the environment, unless it already has these requirements."""
        wanted = "\n".join(requirements)
        with self._stamp("requirements", wanted) as stale:
            if stale:
                say(f"installing {', '.join(requirements)} in {self.folder}")
                need_packages("python3-venv")
                call(SYSTEM_PYTHON, "-m", "venv", self.folder)
                self._pip(*requirements)

    def install_checkout(self, also: Sequence[str] = ()) -> None:
        """Install roost from a wheel of the checkout, if the source has changed since the last time."""
        project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
        self.require([*project["build-system"]["requires"], *project["project"]["dependencies"], *also])
        with self._stamp("source", _source_digest()) as stale:
            if stale:
                with tempfile.TemporaryDirectory() as wheels:
                    call(self.python, "-m", "hatchling", "build", "-t", "wheel", "-d", wheels, cwd=CHECKOUT)
                    self._pip("--no-index", "--no-deps", "--force-reinstall", *Path(wheels).glob("*.whl"))

    def _pip(self, *arguments: str | Path) -> None:
        call(self.python, "-m", "pip", "install", "--quiet", *arguments)

    @contextmanager
    def _stamp(self, name: str, value: str) -> Iterator[bool]:
        """Yield whether `value` differs from the recorded one, and record it if the block succeeds."""
        stamp = self.folder / f".{name}"
        with exclusive(self.folder / ".lock", str(self.folder)):
            stale = not stamp.exists() or stamp.read_text() != value
            if stale:
                stamp.unlink(missing_ok=True)
            yield stale
            stamp.write_text(value)


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in [CHECKOUT / "pyproject.toml", *sorted((CHECKOUT / "src").rglob("*"))]:
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(f"{path.relative_to(CHECKOUT)}\0".encode() + path.read_bytes() + b"\0")
    return digest.hexdigest()
