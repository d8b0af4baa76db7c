"""The shape of a runner's message. Nothing from a host is used until it has passed here."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from roost.common.manifest import DROPPED, FILE, FOLDER, LINK
from roost.common.values import FLOAT, INTEGER, objects_in
from roost.protocol.messages import Damaged, Message, unseal
from roost.protocol.rows import EXTRA, STDERR, STDOUT

Check = Callable[[Any], object]

_FIELD = rf"[^\0=_][^\0=]*=(?:i{INTEGER}|f{FLOAT}|btrue|bfalse|[sjn][^\0]*)"
_is_record = re.compile(rf"(?:{_FIELD}(?:\0{_FIELD})*)?", re.ASCII).fullmatch
_ROW = [int, int, int, int, str, int, int]


def _is(*types: type) -> Check:
    return lambda value: type(value) in types


def _count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def _moment(value: Any) -> bool:
    return type(value) is int and abs(value) < 1 << 63


def _number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _list_of(check: Check) -> Check:
    return lambda value: type(value) is list and all(map(check, value))


def _tuple_of(*checks: Check) -> Check:
    return lambda value: (
        type(value) is list
        and len(value) == len(checks)
        and all(check(each) for check, each in zip(checks, value, strict=True))
    )


def _fields(required: dict[str, Check], optional: dict[str, Check]) -> Check:
    checks = {**required, **optional}
    return lambda value: (
        type(value) is dict
        and required.keys() <= value.keys() <= checks.keys()
        and all(checks[key](each) for key, each in value.items())
    )


_text = _is(str)
_entry = _tuple_of(
    _text,
    lambda kind: kind in (FILE, FOLDER, LINK, DROPPED),
    _count,
    _count,
    _text,
    _moment,
    lambda pieces: pieces == [],
    _text,
)
_extra = _fields(
    {},
    {
        "error": _fields({"kind": _text, "message": _text, "exit_code": _is(int), "stage": _text}, {}),
        "parcel": _list_of(_entry),
        "dropped": _is(bool),
        "recovered": _is(bool),
        "copied": _is(bool),
        "kept": _text,
        "scratch_bytes": _count,
    },
)


def _columns(record: str) -> bool:
    try:
        return bool(_is_record(record) and ("=j" not in record or objects_in(record)))
    except (ValueError, RecursionError):
        return False


def _row(row: Any) -> object:
    if type(row) is not list or len(row) != 8 or list(map(type, row[:EXTRA])) != _ROW:
        return False
    _, started, micros, peak, columns, stdout, stderr, extra = row
    sane = 0 <= started < 1 << 53 and 0 <= micros < 1 << 53 and 0 <= peak < 1 << 53 and stdout >= 0 <= stderr
    return sane and (not columns or _columns(columns)) and (extra is None or _extra(extra))


_letter = _fields(
    {
        "run": _text,
        "job": _text,
        "host": _text,
        "slots": lambda slots: _count(slots) and 0 < slots <= 1 << 16,
        "memory": _count,
        "clock": _number,
        "stamp": _number,
        "running": _list_of(_tuple_of(_count, _number)),
        "tickets": lambda tickets: type(tickets) is dict and all(map(_text, tickets.values())),
        "ready": _is(bool),
        "closing": _is(bool),
        "rows": _list_of(_row),
        "pieces": _list_of(_tuple_of(_count, _count, _count, _count)),
    },
    {
        "from_submit": _count,
        "from_peers": _count,
        "cached": _list_of(_text),
        "relay": _optional(_tuple_of(_text, _count)),
        "returned": _list_of(_count),
        "roll_call": _count,
        "holding": _list_of(_count),
        "live": _tuple_of(_count, _text, _text),
        "left": _text,
        "fault": _optional(_text),
    },
)


def read_letter(data: bytes) -> tuple[Message, bytes]:
    """Raises Damaged."""
    message, body = unseal(data)
    if not _letter(message):
        raise Damaged("it isn't shaped like a runner's message")
    logs = sum([row[STDOUT] + row[STDERR] for row in message["rows"]])
    if len(body) != logs + sum([length for *_, length in message["pieces"]]):
        raise Damaged("its body has the wrong length")
    return message, body
