"""The runner as it travels to hosts."""

import io
import zipfile
import zlib
from importlib.util import cache_from_source
from pathlib import Path

import roost.runner
from roost.files import replacing

SOURCES = Path(roost.runner.__file__).parent
_SHIPPED = ("common", "protocol", "runner")


def write_bundle(path: Path, module: str = "main") -> None:
    """A zipapp that runs the `main` of one of the runner's modules."""
    with replacing(path) as file:
        file.write(_zipapp(module))


def write_packed_runner(path: Path) -> None:
    """For launch.sh to unpack. Every job fetches it, and packed as a whole it is a quarter smaller than as a zip."""
    with replacing(path) as file:
        file.write(zlib.compress(_zipapp("main")))


def _zipapp(module: str) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as bundle:
        bundle.writestr("__main__.py", f"from roost.runner.{module} import main\n\nmain()\n")
        bundle.writestr("roost/__init__.py", "")
        for source in sorted(path for package in _SHIPPED for path in (SOURCES.parent / package).rglob("*.py")):
            name = f"roost/{source.relative_to(SOURCES.parent)}"
            bundle.writestr(name, source.read_bytes())
            if bytecode := _bytecode(source):
                bundle.writestr(f"{name}c", bytecode)
    return data.getvalue()


def _bytecode(source: Path) -> bytes | None:
    """Spares a host with our version of Python the compiling, which a zip can't cache. Others use the source."""
    cached = Path(cache_from_source(str(source)))
    data = cached.read_bytes() if cached.exists() else b""
    if data[8:12] != (int(source.stat().st_mtime) & 0xFFFFFFFF).to_bytes(4, "little"):
        return None
    return data[:4] + (1).to_bytes(4, "little") + data[8:]  # marked as not to be checked against the source
