"""Starting a setup or a worker inside an Apptainer image.

An image may have no Python, so the runner's own is mounted in it and started through the host's dynamic loader.
"""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence

from roost.runner.entry import python_arguments, shipped_code
from roost.runner.host import processes
from roost.runner.host.bash import find_program

_HOST = "/.roost-host"  # where the host's Python and its libraries are, inside
_PROGRAMS = ("apptainer", "singularity")
_OFF_THE_PATH = "/usr/bin:/usr/local/bin:/usr/libexec/condor:/cvmfs/oasis.opensciencegrid.org/mis/apptainer/bin"
_SETTINGS = ("APPTAINER", "SINGULARITY")  # how the names of Apptainer's own variables start


def find_apptainer(path: str) -> str | None:
    return next(filter(None, (find_program(name, f"{path}:{_OFF_THE_PATH}") for name in _PROGRAMS)), None)


class Container:
    """Each of `folders` that exists is seen inside, under the same path."""

    def __init__(self, image: str, folders: Iterable[str], variables: Mapping[str, str], has_gpus: bool) -> None:
        apptainer = find_apptainer(variables.get("PATH", ""))
        if not apptainer:
            raise OSError("its container can't start: Apptainer isn't installed, or isn't on the PATH")
        self.environment = {
            **{name: text for name, text in variables.items() if name.startswith(_SETTINGS)},
            **{name: variables[name] for name in ("HOME", "LANG", "TZ") if name in variables},
            "PATH": f"{os.path.dirname(apptainer)}:{variables.get('PATH', '')}",  # its helpers may be beside it
        }
        self.python, hosts_own = _host_python()
        mounts = {folder: folder for folder in sorted({*folders, shipped_code()}) if os.path.exists(folder)}
        self.command = [
            *(apptainer, "--silent", "--nocolor", "exec", "--cleanenv", "--no-home", "--pwd", "/"),
            *([] if os.getuid() else ["--no-privs"]),  # or root would ask for capabilities that it may not have
            *(["--nv"] if has_gpus else []),
            *(_mount(source, target) for source, target in mounts.items()),
            *(_mount(source, _HOST + source, "ro") for source in hosts_own),
            image,
            *self.python,
            *python_arguments("spawner"),
        ]


def _mount(source: str, target: str, *options: str) -> str:
    fields = io.StringIO()
    csv.writer(fields, lineterminator="").writerow(["type=bind", f"src={source}", f"dst={target}", *options])
    return f"--mount={fields.getvalue()}"


def _host_python() -> tuple[list[str], Sequence[str]]:
    """The command that starts this Python inside, and the host's paths that it needs."""
    import ctypes
    import hashlib  # noqa: F401 (so that the libraries which a worker loads late are mapped)

    fields = [line.split(None, 5) for line in os.fsdecode(processes.read_proc("self/maps")).splitlines()]
    mapped = list(dict.fromkeys(each[5] for each in fields if len(each) == 6 and "x" in each[1] and each[5][0] == "/"))
    mapped = [path.removesuffix(" (deleted)") for path in mapped]
    program = os.path.realpath(sys.executable)
    loader = next(path for path in mapped if os.path.basename(path).startswith("ld-"))
    libraries = list(dict.fromkeys(os.path.dirname(path) for path in mapped if path != program))
    standard = os.path.realpath(os.path.dirname(os.path.dirname(ctypes.__file__)))
    folders = sorted({standard, *libraries})
    outermost = [folder for folder in folders if not any(folder.startswith(f"{other}/") for other in folders)]
    search = ":".join(_HOST + folder for folder in libraries)
    return [_HOST + loader, "--library-path", search, _HOST + program, "-I", "-S"], [program, *outermost]
