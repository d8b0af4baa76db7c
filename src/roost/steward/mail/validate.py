"""The shape of a runner's report. Nothing from a host is used until it has passed here."""

import operator
import re
from collections.abc import Callable
from typing import Any

from roost.common.held import is_held_name
from roost.common.manifest import DROPPED, FILE, FOLDER, LINK
from roost.common.resources import Resources
from roost.common.values import FLOAT, INTEGER, objects_in
from roost.protocol.envelope import Damaged, unseal
from roost.protocol.reports import FILE_NEWS, OutputPiece, Report, StepReport
from roost.protocol.rows import EXTRA, STDERR, STDOUT

Check = Callable[[Any], object]

_FIELD = rf"[^\0=_][^\0=]*=(?:i{INTEGER}|f{FLOAT}|btrue|bfalse|[sjn][^\0]*)"
_is_record = re.compile(rf"(?:{_FIELD}(?:\0(?!\Z)|\Z))*", re.ASCII).fullmatch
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
    return lambda value: type(value) is list and len(value) == len(checks) and all(map(operator.call, checks, value))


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


def _intermediate(entry: Any) -> bool:
    if not _entry(entry):
        return False
    path, kind, *_, target = entry
    return {"", ".", ".."}.isdisjoint(path.split("/")) and (kind != FILE or bool(is_held_name(target)))


_extra = _fields(
    {},
    {
        "error": _fields({"kind": _text, "message": _text, "exit_code": _is(int), "stage": _text}, {}),
        "parcel": _list_of(_entry),
        "intermediates": _list_of(_intermediate),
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
    sane = 0 <= started < 1 << 53 and 0 <= micros < 1 << 53 and 0 <= peak < 1 << 53 and stdout >= 0 and stderr >= 0
    return sane and (not columns or _columns(columns)) and (extra is None or _extra(extra))


_counts = _list_of(_count)
_STEP_REPORT: dict[str, Check] = {
    "step": _text,
    "ready": _is(bool),
    "running": _list_of(_tuple_of(_count, _number)),
    "rows": _list_of(_row),
    "pieces": _list_of(_tuple_of(_count, _count, _count, _count)),
    "tickets": lambda tickets: type(tickets) is dict and all(map(_text, tickets.values())),
    "from_submit": _count,
    "from_peers": _count,
    "returned": _optional(_counts),
    "holding": _counts,
    "saved": _list_of(_tuple_of(_count, _list_of(_text))),
    "made": _list_of(_tuple_of(_count, lambda record: _text(record) and _columns(record), _list_of(_intermediate))),
    "live": _optional(_tuple_of(_count, _text, _text)),
    "fault": _optional(_text),
}
_REPORT: dict[str, Check] = {
    "session": _text,
    "job": _text,
    "host": _text,
    "allocation": _tuple_of(lambda cpus: _count(cpus) and 0 < cpus <= 1 << 16, _count, _count, _count),
    "clock": _number,
    "stamp": _number,
    "steps": _list_of(_tuple_of(*(_STEP_REPORT[name] for name in StepReport._fields))),
    "closing": _is(bool),
    "relay": _optional(_tuple_of(_text, _count)),
    "site": _text,
    "cached": _list_of(_text),
    "files": _list_of(_tuple_of(FILE_NEWS.__contains__, lambda name: _text(name) and is_held_name(name))),
    "held_in": _list_of(_text),
    "free_disk": _count,
    "roll_call": _optional(_count),
    "left": _optional(_text),
    "fault": _optional(_text),
}
_report = _tuple_of(*(_REPORT[name] for name in Report._fields))


def read_report(data: bytes) -> tuple[Report, list[memoryview]]:
    """With each step's part of the body. Raises Damaged."""
    header, body = unseal(data)
    if not (isinstance(header, list) and _report(header)):
        raise Damaged("it isn't shaped like a runner's report")
    report = Report._make(header)
    parts = [StepReport._make(part) for part in report.steps]
    parts = [part._replace(pieces=list(map(OutputPiece._make, part.pieces))) if part.pieces else part for part in parts]
    if len({part.step for part in parts}) < len(parts):
        raise Damaged("it has a step twice")
    bodies, start = [], 0
    for part in parts:
        logs = sum([row[STDOUT] + row[STDERR] for row in part.rows])
        end = start + sum([piece.length for piece in part.pieces]) + logs
        bodies.append(body[start:end])
        start = end
    if start != len(body):
        raise Damaged("its body has the wrong length")
    return report._replace(host=report.host.lower(), allocation=Resources._make(report.allocation), steps=parts), bodies
