"""Turning what a stage prints or returns into columns."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from roost.common.failure import COLUMNS, Failure
from roost.common.values import SEPARATOR, Spelt, named_items, value_of
from roost.runner.work.printed import Misfit, line_values, printed_value, scale_factor

_TAIL = 768 * 1024  # bytes of output that can hold a result, and characters that one match can span
_LOOK_BEHIND = 1024
_JSON_STARTS_TRIED = 200
_COLOUR = r"\x1b\[[0-9;]*[mK]"


class OutputReader:
    """Is fed all of one stage's standard output, in chunks of any size, and finds its columns in bounded memory.

    `mask` hides secrets in what a message quotes, before that is cut short.
    """

    def __init__(self, wanted: Sequence[str] | Mapping[str, str] | str, mask: Callable[[str], str] = str) -> None:
        self._wanted = wanted
        self._mask = mask
        self._data = bytearray()
        self._search = _Search(wanted) if isinstance(wanted, dict) else None

    def feed(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > 3 * _TAIL:
            if self._search:
                self._search.advance(self._data, is_last=False)
                self._data.clear()
            else:
                del self._data[: -2 * _TAIL]

    def columns(self) -> dict[str, str]:
        """From the output so far. Raises Failure."""
        if self._search:
            self._search.advance(self._data, is_last=True)
            self._data.clear()
            return {name: self._matched(name, match) for name, match in self._search.last_matches().items()}
        text = self._data.decode(errors="replace")
        if "\x1b" in text:
            text = re.sub(_COLOUR, "", text)
        text = text.rstrip()
        start = max(text.rfind("\n"), text.rfind("\r")) + 1
        if self._wanted == "json":
            return self._json(text, start)
        return self._numbers(list(self._wanted), text[:start], text[start:])

    def _json(self, text: str, last_line: int) -> dict[str, str]:
        found = _final_object(text, last_line)
        if found is None:
            raise self._misfit("a JSON object, or the end of one", text[last_line:])
        return returned_columns(found)

    def _numbers(self, names: list[str], above: str, line: str) -> dict[str, str]:
        try:
            values = line_values(names, line, above)
        except Misfit as misfit:
            count = f"{len(names)} number{'s' * (len(names) > 1)} ({', '.join(names)})"
            labelled = " ".join(f"{name}={number}" for number, name in enumerate(names, 1))
            pattern = f"columns.{names[0]} = '{names[0]}\\s*[=:]\\s*(\\S+)'"
            mend = f"{misfit}. Print only the numbers, or {labelled!r}, or give patterns like {pattern}"
            raise self._misfit(count, line, mend) from None
        if factor := scale_factor(above):
            raise Failure(
                COLUMNS,
                f"its last line, {self._quoted(line)}, is under the scale factor {self._quoted(factor)}. "
                "Print the numbers in full, as fprintf('%.17g ', x) does",
            )
        return values

    def _matched(self, name: str, match: re.Match[str]) -> str:
        texts = _outer_groups(match)
        found = f"column {name!r}: the last match, {self._quoted(match[0])},"
        if len(texts) != 1:
            raise Failure(COLUMNS, f"{found} fills {len(texts)} groups. Keep one ( ), and write others as (?: )")
        text = re.sub(_COLOUR, "", texts[0]).strip()
        if re.fullmatch(r"\*+", text) or (text[-1:] in (",", ";") and printed_value(text[:-1])):
            raise Failure(COLUMNS, f"{found} gives {self._quoted(text)}, which isn't a number. Try ([-+.\\w]+)")
        if text.lower() in ("true", "false"):
            return "b" + text.lower()
        if re.fullmatch(r"0[0-9]+|[0-9]+[A-Z][0-9]+", text):  # an ID, like 007 or 1E2
            return "s" + text
        return printed_value(text) or value_of(text)

    def _misfit(self, wanted: str, line: str, mend: str = "") -> Failure:
        if not line:
            return Failure(COLUMNS, f"its last line should be {wanted}, but is missing: it printed nothing")
        message = f"its last line should be {wanted}, but is {self._quoted(line)}"
        return Failure(COLUMNS, f"{message}: {mend}" if mend else message)

    def _quoted(self, text: str) -> str:
        return repr(self._mask(text)[:200])


class _Search:
    """The last match of each pattern in a stream, of which only a window is held."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {}
        for name, pattern in patterns.items():
            try:
                self._patterns[name] = re.compile(pattern, re.MULTILINE)
            except re.error as error:  # a host's Python may be older than the one that checked it
                raise Failure(COLUMNS, f"column {name!r}: this host's Python refuses its pattern: {error}") from None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text = ""
        self._resume_at = dict.fromkeys(patterns, 0)
        self._matches: dict[str, re.Match[str]] = {}

    def advance(self, data: bytearray, is_last: bool) -> None:
        text = (self._text + self._decoder.decode(data)).replace("\r\n", "\n")
        # A match that starts near the end might go on in the next chunk, so it is left for the next window.
        settled = len(text) if is_last else max(0, len(text) - _TAIL)
        dropped = max(0, settled - _LOOK_BEHIND)
        for name, pattern in self._patterns.items():
            resume_at = self._resume_at[name]
            for match in pattern.finditer(text, resume_at):
                if match.start() >= settled:
                    break
                if match.end() > match.start() or match.lastindex:
                    self._matches[name], resume_at = match, match.end()
            self._resume_at[name] = max(resume_at, settled) - dropped
        self._text = text[dropped:]

    def last_matches(self) -> dict[str, re.Match[str]]:
        for name, pattern in self._patterns.items():
            if name not in self._matches:
                raise Failure(COLUMNS, f"column {name!r}: nothing in its standard output matches '{pattern.pattern}'")
        return {name: self._matches[name] for name in self._patterns}


def _outer_groups(match: re.Match[str]) -> list[str]:
    """The texts of the groups that took part and lie in no other; the whole match if the pattern has none."""
    if not match.re.groups:
        return [match[0]]
    texts, covered = [], -1
    for group in range(1, match.re.groups + 1):
        if match.end(group) > covered:
            texts.append(match[group])
            covered = match.end(group)
    return texts


def _final_object(text: str, last_line: int) -> dict[str, Any] | None:
    """The JSON object that starts a line and ends the text."""
    if not text.endswith("}"):
        return None
    if (found := _object_in(text[last_line:])) is not None:
        return found
    indent = len(text) - last_line - len(text[last_line:].lstrip())
    starts = [match.start() for match in re.finditer(r"(?m)^[ \t]{0,%d}\{" % indent, text)]  # noqa: UP031
    objects = (_object_in(text[start:]) for start in islice(reversed(starts), _JSON_STARTS_TRIED))
    return next((found for found in objects if found is not None), None)


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        found = json.loads(text, parse_float=Spelt)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def returned_columns(result: Any) -> dict[str, str]:
    if result is None:
        return {}
    if type(result) is float or (type(result) is int and result.bit_length() <= 64):  # nothing below can refuse it
        return {"value": value_of(result)}
    items = result.items() if type(result) is dict else _items_of(result)
    columns = {}
    for name, thing in items:
        if not isinstance(name, str) or not name or name[0] == "_" or "=" in name or SEPARATOR in name:
            raise Failure(COLUMNS, f"{name!r} can't name a column: use text without '=' or a leading underscore")
        if name in columns:
            raise Failure(COLUMNS, f"two columns are named {name!r}")
        try:
            columns[name] = "f" + thing.text if type(thing) is Spelt else value_of(thing)
            (name + columns[name]).encode(errors="surrogateescape")  # no table can hold half of a surrogate pair
        except Exception as error:  # a tolist() may raise anything
            raise Failure(COLUMNS, f"column {name!r}: {error}") from None
    return columns


def _items_of(result: Any) -> list[tuple[Any, Any]]:
    """A Series labelled by numbers or dates is one value, since those can't name columns."""
    items = None if isinstance(result, (int, float, str)) else named_items(result)
    if items is not None and (isinstance(result, Mapping) or all(isinstance(name, str) for name, _ in items)):
        return items
    return [("value", result)]
