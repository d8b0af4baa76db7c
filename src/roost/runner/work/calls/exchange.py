"""What a worker and its fork server tell each other. Pipes carry only signals, and a file carries the messages."""

from __future__ import annotations

import marshal
import os
import struct
from types import CodeType
from typing import Any, NamedTuple, Optional

from roost.common.failure import TaskError

# The server's descriptors.
ORDERS, REPLIES, EXCHANGE = 3, 4, 5
# Orders.
CALL, PRELOAD = b"c", b"p"
REPLY = struct.Struct("<IQ")  # the status of the call's process, and its peak memory in KiB

_HEADER = struct.Struct("<Q?")  # a message's length, and whether it is an answer

Variables = dict[str, Optional[str]]  # changes to the environment; None removes
Compiled = dict[str, tuple[bytes, CodeType]]  # by path, with the source


class Request(NamedTuple):
    function: str
    arguments: dict[str, Any]
    variables: dict[str, str]
    is_typical: bool  # every task's module finds the same files when it is imported
    neighbours: list[str]  # the modules beside it, which come before any library of the same name
    is_compiled: bool  # the module is a script, whose code the server has


class Outcome(NamedTuple):
    columns: dict[str, str]
    failure: TaskError | None
    libraries: dict[str, Variables]  # imported by this call, in order, with what its module had set by then
    unfit: list[str]  # imported under settings that the next task may not share
    compiled: Compiled


class Preload(NamedTuple):
    libraries: dict[str, Variables]
    unfit: set[str]
    compiled: Compiled


def put(exchange: int, message: tuple[Any, ...], is_answer: bool) -> None:
    body = marshal.dumps(tuple(message))
    data, written = _HEADER.pack(len(body), is_answer) + body, 0
    while written < len(data):
        written += os.pwrite(exchange, data[written:], written)


def get(exchange: int, is_answer: bool) -> tuple[Any, ...] | None:
    """None if the last message is of the other kind, as when a call has died without answering."""
    length, kind = _HEADER.unpack(os.pread(exchange, _HEADER.size, 0))
    return marshal.loads(os.pread(exchange, length, _HEADER.size)) if kind == is_answer else None
