"""Our end of the process that local runners are forked from. It is cheap to import, so that it can start first."""

import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from typing import Self

from roost.runner.entry import python_arguments


class ForkServer:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
            words = [sys.executable, "-S", "-E", *python_arguments("programs.fork_server")]
            # In a session of its own: Ctrl-C is for the steward, which stops runners in good order.
            self._pid = os.posix_spawn(words[0], words, environment, file_actions=streams, setsid=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._requests.close()
        os.kill(self._pid, signal.SIGKILL)
        threading.Thread(target=os.waitpid, args=(self._pid, 0), daemon=True).start()  # it takes a while to die

    def start_runner(self, arguments: object, errors: int, lock: int) -> socket.socket:
        """Returns a socket that wakes either side. Either one closes it to end the runner."""
        ours, theirs = socket.socketpair()
        with theirs:
            ours.sendall(json.dumps(arguments).encode() + b"\n")
            socket.send_fds(self._requests, [b"!"], [theirs.fileno(), errors, lock])
        ours.setblocking(False)
        return ours
