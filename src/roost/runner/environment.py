"""The environment that a runner's tasks start from."""

from __future__ import annotations

import os
import sys

from roost.common.redaction import Redactor
from roost.common.values import expand, names_used, texts_in
from roost.protocol.messages import Message
from roost.runner.entry import python_arguments
from roost.runner.seat import THREAD_VARIABLES, Seat
from roost.runner.tickets import FOLDER_VARIABLE
from roost.runner.work.direct import find_program
from roost.runner.work.shell import quote

_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"
_OF_THE_MOMENT = ("_", "SHLVL", "PWD", "OLDPWD", "_CONDOR_CHIRP_CONFIG")


class SetupFailed(Exception):
    pass


class Environment:
    def __init__(self, config: Message, seat: Seat, folder: str) -> None:
        self.config = config
        self.seat = seat
        self.folder = folder
        self.per_task: dict[str, str] = {}  # `env` templates that only a task can fill in
        cpus = str(min(config["cpus"], seat.cpus))
        self.variables = {
            "PATH": _USUAL_PATH,
            "HOME": f"{folder}/tmp",
            **os.environ,
            **dict.fromkeys((*THREAD_VARIABLES, "ROOST_CPUS"), cpus),
            "TMPDIR": f"{folder}/tmp",
            "ROOST_HOST": seat.host,
            **config["secrets"],
            **texts_in(config["vars"]),
        }
        self._drop_momentary()
        self._usual_python = find_program("python3", os.environ.get("PATH", _USUAL_PATH))
        known = {name: text for name, text in self.variables.items() if name not in config["parameters"]}
        for name, template in config["env"].items():
            if all(used in known for used in names_used(template)):
                self.variables[name] = expand(template, known)
            else:
                self.per_task[name] = template

    def run_setup(self, inputs: str) -> None:
        import subprocess

        # Not `set -u`: the scripts that activate conda or a software release rarely survive it.
        save = quote(f"/usr/bin/env -0 > {quote(self.folder + '/env')}")
        script = f"trap {save} EXIT; eval -- {quote(self.config['setup'])}; eval {save}"
        with open(f"{self.folder}/setup.log", "w+b") as log:
            code = subprocess.call(
                ["bash", "-e", "-o", "pipefail", "-c", script],
                env=self.variables,
                cwd=inputs,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            if code:
                start = log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
                printed = Redactor(self.config["secrets"].values()).text(log.read(), cut_before=start > 0)
                raise SetupFailed(f"setup ended with exit code {code}: {printed.strip()}")
        with open(f"{self.folder}/env", "rb") as file:
            fields = [field.partition("=") for field in os.fsdecode(file.read()).split("\0") if field]
        self.variables = {**{name: text for name, _, text in fields}, **texts_in(self.config["vars"])}
        self._drop_momentary()

    def python(self) -> list[str]:
        """The command that starts a worker afresh."""
        if not self.config["has_calls"]:
            return [sys.executable, "-S", "-E", *python_arguments("work.worker")]
        try:
            name = expand(self.config["interpreter"] or "python3", self.variables)
        except KeyError as unset:
            raise SetupFailed(f"interpreter uses ${unset.args[0]}, which is not set") from None
        found = name if "/" in name else find_program(name, self.variables.get("PATH", ""))
        if not self.config["interpreter"] and found in (None, self._usual_python):
            found = sys.executable
        if found and not found.startswith("/"):
            found = f"{self.folder}/setup/{found}"
        if not found or not os.access(found, os.X_OK):
            raise SetupFailed(f"the interpreter {name!r} isn't there")
        return [found, *python_arguments("work.worker")]

    def of_slot(self, number: int) -> dict[str, str]:
        gpus = self.seat.gpus[number * self.config["gpus"] :][: self.config["gpus"]]
        own = {} if "CUDA_VISIBLE_DEVICES" in self.config["env"] else {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        if self.variables.get("TMPDIR") == f"{self.folder}/tmp":
            own["TMPDIR"] = f"{self.folder}/{number}/tmp"
        return {
            **self.variables,
            **own,
            "PATH": f"{self.variables.get('PATH', '')}:{self.folder}/bin",
            "PWD": f"{self.folder}/{number}/scratch",
            "ROOST_ATTEMPT": "1",
            FOLDER_VARIABLE: f"{self.folder}/tickets/{number}",
        }

    def install_roost_cp(self) -> None:
        command = " ".join(map(quote, [sys.executable, "-I", "-S", *python_arguments("programs.copy")]))
        with open(os.open(f"{self.folder}/bin/roost-cp", os.O_WRONLY | os.O_CREAT, 0o700), "w") as script:
            script.write(f'#!/bin/sh\nexec {command} "$@"\n')

    def _drop_momentary(self) -> None:
        for name in _OF_THE_MOMENT:
            self.variables.pop(name, None)
