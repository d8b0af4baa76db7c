"""Calling runners that have large files to move. `runner.supply.line` says why."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from roost.files import read_json
from roost.runner.entry import python_arguments

if TYPE_CHECKING:
    from subprocess import Popen

_MOST_LINES = 4  # which fill the access point's link
_MOST_FAILURES = 3  # in a row, after which hosts are taken to be behind a firewall


class Lines:
    def __init__(self, mail: Path) -> None:
        self._mail = mail
        self._open: list[Popen[bytes]] = []
        self._failures = 0

    def answer(self, request: Path) -> None:
        """A runner that gets no line goes on through Chirp, and asks again."""
        import ipaddress
        from subprocess import DEVNULL, Popen

        for line in [line for line in self._open if line.poll() is not None]:
            self._open.remove(line)
            self._failures = self._failures + 1 if line.returncode else 0
        with suppress(OSError, TypeError, ValueError):
            address = read_json(request)
            request.unlink()
            host, port = address
            if len(self._open) < _MOST_LINES and self._failures < _MOST_FAILURES:
                arguments = [str(self._mail), str(ipaddress.ip_address(host)), str(int(port))]
                command = [sys.executable, "-I", "-S", *python_arguments("programs.line"), *arguments]
                self._open.append(Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL))

    def close(self) -> None:
        while self._open:
            line = self._open.pop()
            line.kill()
            line.wait()
