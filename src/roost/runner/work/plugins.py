"""HTCondor's file transfer plug-ins, called as its starter calls them."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from glob import glob

from roost.runner.host.bash import find_program

_ASKING = 30.0  # seconds for a program to say what it is


def plugin_for(scheme: str, environment: Mapping[str, str]) -> str | None:
    """`NAME+https` asks the plug-in for https to use the token NAME."""
    for path in reversed(_installed(environment)):  # as in HTCondor, a later one overrides an earlier
        ad = _output([path, "-classad"], environment)
        methods = _text_in(ad, "SupportedMethods").replace(" ", "").split(",")
        if scheme.rpartition("+")[2] in methods and re.search(r"MultipleFileSupport *= *true", ad, re.IGNORECASE):
            return path
    return None


def run_plugin(plugin: str, url: str, target: str, environment: Mapping[str, str]) -> None:
    """Raises OSError, with a message that may quote the URL."""
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
        with open(f"{folder}/in", "w", encoding="utf-8") as request:
            url, target = (json.dumps(text, ensure_ascii=False) for text in (url, target))
            request.write(f"[ Url = {url}; LocalFileName = {target} ]\n")
        words = [plugin, "-infile", f"{folder}/in", "-outfile", f"{folder}/out"]
        done = subprocess.run(words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        answer = ""
        with suppress(FileNotFoundError), open(f"{folder}/out", errors="replace") as file:
            answer = file.read()
    if done.returncode or not re.search(r"TransferSuccess *= *true", answer, re.IGNORECASE):
        said = _text_in(answer, "TransferError") or done.stderr.decode(errors="replace").strip()
        raise OSError(f"{os.path.basename(plugin)} says: {said or f'exit code {done.returncode}'}")


def _installed(environment: Mapping[str, str]) -> list[str]:
    """A job may be unable to read HTCondor's configuration, but it is told where its programs are."""
    programs = environment.get("_CONDOR_BIN", "")
    tool = find_program("condor_config_val", ":".join(filter(None, [programs, environment.get("PATH")])))
    listed = _output([tool, "FILETRANSFER_PLUGINS"], environment).replace(",", " ").split() if tool else []
    if tool:
        programs = os.path.dirname(os.path.realpath(tool))
    if programs and not any(map(os.path.isfile, listed)):
        listed = sorted(glob(f"{programs}/../libexec/*_plugin") + glob(f"{programs}/../libexec/condor/*_plugin"))
    return [path for path in listed if os.path.isfile(path) and os.access(path, os.X_OK)]


def _output(words: list[str], environment: Mapping[str, str]) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ASKING, check=True
        ).stdout.decode(errors="replace")
    return ""


def _text_in(ad: str, name: str) -> str:
    found = re.search(rf'\b{name} *= *"((?:[^"\\]|\\.)*)"', ad)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else ""
