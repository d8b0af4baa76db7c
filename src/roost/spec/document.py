"""An experiment as plain data: read from a TOML file, taken from Python, or made fit for JSON."""

import math
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roost.common.values import Spelt
from roost.errors import RoostError
from roost.spec.limits import MAX_POINTS
from roost.spec.literals import float_text, is_frame, shown, simplified
from roost.spec.source import Invalid, KeyPath

_FLOAT = "$float"  # marks a float whose spelling JSON would lose
_MAX_DEPTH = 50

# The first that matches the parser's complaint, a line break and the offending line gives the mend.
_MENDS = [
    (r"\n.*[\u2018\u2019\u201c\u201d]", "Use straight quotes."),
    (r"\n```", "Delete this line, which came with the copied text."),
    (r"\n.*\xa0", "Replace the non-breaking spaces by ordinary ones."),
    (r"twice|overwrite|Duplicate|mutate|redefine", "A key or a table can be given only once: join the two."),
    (r"Unescaped|hex value|Escaped", "Put text that holds backslashes in 'single quotes'."),
    (r"Illegal character|Unterminated|invalid character|Expected \"'", "Close the quotes; use ''' for several lines."),
    (r"\n.*[=\[,]\s*-?0[0-9]", 'A number can\'t start with 0: write it as text, like "007".'),
    (r"\n.*[=\[,]\s*-?\.[0-9]", "Write a digit before the point, like 0.5."),
    (r"\n.*\b(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"(inline table|initial character).*\n.*\{", "Keep { ... } on one line, with commas between keys, none after."),
    (r"Unclosed array", "Put commas between the items, text in quotes, and ] at the end."),
    (r"table declaration|array declaration", "Write a heading like [steps.name]."),
    (
        r"Expected '='|Invalid statement",
        'Write key = value, with quotes round a key like "a,b"; comments start with #.',
    ),
    (r"", 'Put text in quotes, like "2GB", and text that holds " in \'single quotes\'.'),
]


def read_bytes(path: Path, label: str, limit: int) -> bytes:
    """A file's contents, if it has at most `limit` bytes. An OSError is left to the caller, who knows the mend."""
    chunks, size = [], 0
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise RoostError(f"{label}: the file is larger than the limit of {limit >> 20:,} MiB. Split it.")
    return b"".join(chunks)


def read_text(path: Path, label: str, limit: int) -> str:
    try:
        return read_bytes(path, label, limit).decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise not_utf8(label, line) from None


def not_utf8(label: str, line: int) -> RoostError:
    return RoostError(f"{label}:{line}: this is not UTF-8 text. Save it as UTF-8.")


def parse(text: str, label: str) -> dict[str, Any]:
    if "\0" in text:
        raise not_utf8(label, text.count("\n", 0, text.index("\0")) + 1)
    try:
        return tomllib.loads(text, parse_float=Spelt)
    except tomllib.TOMLDecodeError as error:
        complaint, _, place = str(error).rpartition(" (at ")
        lines = text.rstrip().split("\n")
        number = min(int(found[1]), len(lines)) if (found := re.match(r"line (\d+)", place)) else len(lines)
        line = lines[number - 1].strip(" \t\r")
        mend = next(mend for pattern, mend in _MENDS if re.search(pattern, f"{complaint}\n{line[:1000]}"))
        raise RoostError(f"{label}:{number}: this is not valid TOML ({complaint}). {mend}\n    {line[:200]}") from None
    except (RecursionError, ValueError):
        raise RoostError(f"{label}: a value is nested too deeply, or has too many digits. Simplify it.") from None


def plain(thing: Any, path: KeyPath = ()) -> Any:
    """A copy that holds only dicts, lists, text, numbers, booleans and None."""
    if thing is None or isinstance(thing, str | int | float):
        return thing
    if len(path) > _MAX_DEPTH:
        raise Invalid(path[:4], "this is nested too deeply. Simplify it.")
    if isinstance(thing, Mapping):
        if len(thing) == 1 and isinstance(thing.get(_FLOAT), str):
            return _converted(Spelt, thing[_FLOAT], path)
        for key in thing:
            if not isinstance(key, str):
                raise Invalid(path, f'the key {shown(key)} is not text. Write keys like "name" or "a,b".')
        return {key: plain(value, (*path, key)) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        if hasattr(thing, "_asdict") and "table" in path[1:3]:  # a row, as itertuples() gives
            return plain(thing._asdict(), path)
        return [plain(item, (*path, index)) for index, item in enumerate(thing)]
    if is_frame(thing):
        from roost.spec.tables.frames import frame_records

        return plain(_converted(frame_records, thing, path), path)
    if isinstance(thing, range):
        if thing and (path[:-1] == ("defaults", "sweep") or (len(path) == 4 and path[::2] == ("steps", "sweep"))):
            return {"from": thing[0], "to": thing[-1], "step": thing.step}
        if thing[MAX_POINTS:]:
            raise Invalid(path, f"this range has more than {MAX_POINTS:,} items. Shorten it.")
        return list(thing)
    return plain(_converted(simplified, thing, path), path)


def _converted(convert: Any, thing: Any, path: KeyPath) -> Any:
    try:
        return convert(thing)
    except ValueError as error:
        raise Invalid(path, str(error)) from None


def storable(thing: Any) -> Any:
    """Plain data in a form that survives JSON, and that `plain` turns back."""
    if isinstance(thing, dict):
        return {key: storable(value) for key, value in thing.items()}
    if isinstance(thing, list):
        return [storable(item) for item in thing]
    if isinstance(thing, float):
        text = float_text(thing)
        return float(thing) if math.isfinite(thing) and text == float_text(float(thing)) else {_FLOAT: text}
    return thing
