"""A step's `table` key, and the keys that say how to read a table."""

import codecs
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from roost.spec.literals import shown
from roost.spec.shapes import Shape, choice, either, like, listed, mapping, several, table, text, whole

Kind = Literal["text", "number", "boolean"]
Record = Mapping[str, Any]

FROM_PYTHON = "the table"  # stands for the path of a table that has no file


class TableOptions(NamedTuple):
    header: int | None = None
    names: tuple[str, ...] = ()
    skip: tuple[int, ...] = ()
    comment: str | None = None  # "" says that no line is a comment
    separator: str | None = None  # " " is any run of blanks, and "" is none
    decimal: str = "."
    encoding: str | None = None
    sheet: str | int | None = None
    use: tuple[str, ...] = ()
    rename: Mapping[str, str] = MappingProxyType({})
    types: Mapping[str, Kind] = MappingProxyType({})
    records: tuple[Record, ...] | None = None  # rows from Python, in place of a file


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)  # unlike lookup(), this refuses codecs that aren't for text
        return codecs.lookup(name).name
    except (LookupError, UnicodeError):
        raise ValueError(f'there is no encoding {shown(name)}. Write it like "cp1252" or "utf-16".') from None


def checked_separator(separator: str) -> str:
    if len(separator) > 1 or separator in ('"', "\n", "\r", "\0"):
        raise ValueError(f'{shown(separator)} can\'t separate cells. Give one character, like ";" or "\\t".')
    return separator


def _split(given: dict[str, Any]) -> tuple[str, TableOptions]:
    source = given.pop("file")
    if isinstance(source, str):
        return source, TableOptions(**given)
    return FROM_PYTHON, TableOptions(**given, records=source)


def _any_text(example: str) -> Shape:
    return Shape((str,), "text", like(example), {"type": "string"})


_NAME = text("a column's name", '"sample"')
_LINE = whole(1)
_RECORD = Shape((dict,), "a row", like("{ seed = 1 }"), {"type": "object"})
_SOURCE = either("a path", '"runs.csv"', text("a path", '"runs.csv"'), listed(_RECORD, "[{ seed = 1 }]"))
_KEYS = {
    "file": _SOURCE.about("A text, .xlsx or .parquet file."),
    "header": _LINE.about("The line that names the columns. Lines above it are skipped."),
    "names": several(_NAME, '["sample", "reads"]', empty=False).about("The columns of a file that has no header."),
    "skip": several(_LINE, "[2]").about("Lines that aren't rows."),
    "comment": _any_text('"#"').about('What starts a comment line, or "" if nothing does.'),
    "separator": _any_text('";"').then(checked_separator).about('Between cells: " " for blanks, "" for one column.'),
    "decimal": choice(".", ",").about("The decimal mark of the numbers."),
    "encoding": text("an encoding", '"cp1252"').then(checked_encoding).about("Of a text file that isn't UTF-8."),
    "sheet": either("a sheet", '"Runs" or 2', text("a name", '"Runs"'), _LINE).about("By name, or counting from 1."),
    "use": several(_NAME, '["sample", "reads"]', empty=False).about("The only columns to read."),
    "rename": mapping(lambda name: None, _NAME, '{ PATH = "path" }').about("New names for columns."),
    "types": mapping(lambda name: None, choice("text", "number", "boolean"), '{ well = "text" }').about(
        "What columns hold, where their cells don't show it."
    ),
}
_EXAMPLE = '{ file = "runs.csv", skip = [2] }'
TABLE = either(
    "a path or a table",
    f'"runs.csv" or {_EXAMPLE}',
    _SOURCE.then(lambda source: {"file": source}),
    table(_KEYS, _EXAMPLE, required=("file",)),
).then(_split)
