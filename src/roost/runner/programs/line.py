"""The submit side's end of a line, which `supply.line` describes: MAIL_FOLDER HOST PORT.

It is a process of its own, since a busy steward would slow it. It exits with 1 if the runner can't be reached.
"""

from __future__ import annotations

import os
import re
import socket
import ssl
import sys
from contextlib import suppress

from roost.common.copying import reuse_freed_blocks
from roost.common.folders import remove
from roost.protocol.mailbox import LocalFiles, Mailbox
from roost.runner.host import processes
from roost.runner.supply import wire

_IS_BLOB = re.compile("[0-9a-f]{64}").fullmatch


def main() -> None:
    mail, host, port = sys.argv[1:]
    processes.adopt_orphans(die_with_parent=True)
    reuse_freed_blocks()
    config = Mailbox(LocalFiles(), mail, "").config()
    context = wire.contexts(config.pem or "", mail)[1]
    with socket.create_connection((host, int(port)), wire.SILENCE) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(plain) as link, suppress(OSError):  # until it has been idle for a while
            link.settimeout(wire.LINE_SILENCE)
            wire.send(link, wire.LINE, b"")
            while True:
                _answer(link, mail, config.home)


def _answer(link: ssl.SSLSocket, mail: str, home: str) -> None:
    kind, raw = wire.receive_frame(link)
    path = os.fsdecode(raw)
    data = wire.receive_frame(link)[1] if kind == wire.PUT else None
    try:
        reply = _get(path, mail, home) if data is None else _put(path, data, mail, home)
    except (OSError, ValueError):
        return wire.send(link, wire.SORRY, b"")
    wire.send(link, wire.BLOB, reply)


def _get(path: str, mail: str, home: str) -> bytes:
    """Only a held file, or a blob within the results folder."""
    folder, name = os.path.split(os.path.normpath(path))
    results = os.path.dirname(os.path.dirname(mail))
    if not (folder == home or (_IS_BLOB(name) and folder.startswith(f"{results}/"))):
        raise PermissionError(path)
    return LocalFiles().get(f"{folder}/{name}")


def _put(path: str, data: bytes, mail: str, home: str) -> bytes:
    """Only a message or a held file, under the hidden name from which the runner will rename it."""
    folder, name = os.path.split(path)
    if folder != home:
        folder = f"{mail}/up" if os.path.basename(folder) == "up" else ""
    if not (folder and name.startswith(".")):
        raise PermissionError(path)
    partial = f"{folder}/.{os.urandom(6).hex()}"  # a runner that has tired of waiting may be writing it through Chirp
    try:
        LocalFiles().put(partial, data)
        os.rename(partial, f"{folder}/{name}")
    except OSError:
        remove(partial)
        raise
    return b""
