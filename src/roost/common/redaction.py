"""Keeping the values of `pass_env` and `secrets` out of logs, messages and tables."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator

MASK = b"[pass_env]"

_SHORTEST = 6  # hiding every "1" or "true" would only ruin the logs
_SAMPLE = 6  # bytes of a secret that are searched for at a time
_PIECE = 2 * _SAMPLE - 1  # a piece of this length holds a whole sample, wherever it starts
_TELLING_PIECE = 20  # a piece of this length, with no slash, is more than two paths or URLs have in common by chance

Span = tuple[int, int]


class Redactor:
    """Finds secrets as programs print them: whole, escaped, a line at a time, or cut short."""

    def __init__(self, values: Iterable[str]) -> None:
        self._forms = {form for value in values if len(value) >= _SHORTEST for form in _forms(value)}

    def __bool__(self) -> bool:
        return bool(self._forms)

    def data(self, data: bytes, cut_before: bool = False, cut_after: bool = False) -> bytes:
        """At an end where `data` was cut from something longer, even one character of a secret is hidden."""
        if not (self._forms and data):
            return data
        spans: list[Span] = []
        for form in self._forms:
            spans += _pieces(form, data)
            if cut_before:
                spans.append((0, _overlap(form, data)))
            if cut_after:
                spans.append((len(data) - _overlap(data, form), len(data)))
        parts, shown_from = [], 0
        for start, end in _joined(spans):
            parts += [data[shown_from:start], MASK]
            shown_from = end
        return b"".join([*parts, data[shown_from:]])

    def text(self, text: str | bytes, cut_before: bool = False) -> str:
        data = text if isinstance(text, bytes) else _encoded(text)
        return self.data(data, cut_before).decode(errors="replace")

    def is_in(self, text: str) -> bool:
        """Whether the text gives a secret away. This is stricter than masking, as it costs a task its result."""
        data = _encoded(text)
        for form in self._forms:
            if form in data:
                return True
            for start, end in _pieces(form, data):
                if max(map(len, data[start:end].split(b"/"))) >= _TELLING_PIECE:
                    return True
        return False


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _forms(value: str) -> set[bytes]:
    from urllib.parse import quote, quote_plus

    raw = os.fsencode(value)
    literals = [repr(value), ascii(value), repr(raw)[1:], json.dumps(value), json.dumps(value, ensure_ascii=False)]
    escaped = [literal[1:-1] for literal in literals]
    quoted = [quote(raw), quote(raw, safe=""), quote_plus(raw)]
    quoted += [value.replace("'", apostrophe) for apostrophe in ("'\\''", "'\"'\"'")]  # for a shell
    lines = [line.strip() for line in value.splitlines()]
    return {raw, *(_encoded(text) for text in (value, *escaped, *quoted, *lines) if len(text) >= _SHORTEST)}


def _pieces(form: bytes, data: bytes) -> list[Span]:
    """Where the data has the whole form, or a long piece of it."""
    spans = [(start, start + len(form)) for start in _starts(form, data, step=len(form))]
    if len(form) <= _PIECE:
        return spans
    rest = data.replace(form, bytes(len(form)))  # no secret holds a NUL
    for offset in range(0, len(form) - _SAMPLE + 1, _SAMPLE):
        for found in _starts(form[offset : offset + _SAMPLE], rest, step=1):
            before = _shared(form[max(0, offset - _PIECE) : offset][::-1], data[max(0, found - _PIECE) : found][::-1])
            onward = _shared(form[offset : offset + _PIECE], data[found : found + _PIECE])
            if before + onward >= _PIECE:
                spans.append((found - before, found + onward))
    return _joined(spans)


def _starts(part: bytes, data: bytes, step: int) -> Iterator[int]:
    start = data.find(part)
    while start >= 0:
        yield start
        start = data.find(part, start + step)


def _joined(spans: list[Span]) -> list[Span]:
    """In order, with those that overlap made one, and without the empty."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        elif start < end:
            joined.append((start, end))
    return joined


def _shared(one: bytes, other: bytes) -> int:
    """The length of their common start."""
    differences = (place for place, (mine, theirs) in enumerate(zip(one, other)) if mine != theirs)
    return next(differences, min(len(one), len(other)))


def _overlap(left: bytes, right: bytes) -> int:
    """The length of the longest end of `left` that starts `right`, among those too short to count as a piece."""
    lengths = range(min(len(left), len(right), _PIECE), 0, -1)
    return next((length for length in lengths if left.endswith(right[:length])), 0)
