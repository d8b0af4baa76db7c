"""A table on its way from a file to columns of values."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from roost.errors import RoostError
from roost.spec.limits import MAX_POINTS
from roost.spec.tables.options import TableOptions

# No cell can hold a NUL, so it marks what a cell's text alone can't say.
LEFT_OFF = "\0"  # the cell is beyond the end of a short row
AS_TEXT = "\0'"  # starts a workbook's cell that looks like a number or a boolean, but is stored as text


class Body(NamedTuple):
    columns: list[list[str]]
    lines: Sequence[int]  # where each row starts


class Sheet(NamedTuple):
    """A table under the names that its file gives. The body is read on demand, once: often only names are wanted."""

    names: list[str]  # "" for a column without one
    line: int  # of the header
    body: Callable[[], Body]
    is_typed: bool  # whether the cells are tagged values already
    separator: str | None = None


class Table(NamedTuple):
    names: list[str]
    columns: list[list[str]]  # of tagged values
    lines: Sequence[int]


class Reading:
    """Which table is being read and how, so that a message can name the place and the way to settle a doubt."""

    def __init__(
        self, label: str, options: TableOptions, purpose: Literal["points", "proposals", "files"] = "points"
    ) -> None:
        self.label = label
        self.options = options
        self.purpose = purpose
        self.unit = "line"  # "row" for a table that isn't text

    def error(self, line: int, problem: str, mend: str = "") -> RoostError:
        """A `mend` is advice that shows keys. Line 0 is the table as a whole."""
        place = self.label
        if line:
            place += f":{line}" if self.unit == "line" else f", row {line}"
        if mend and self.purpose == "proposals":
            mend = "Print one line of names and then only rows, as CSV; or print JSON Lines."
        elif mend and self.purpose == "points":
            file = "ROWS" if self.options.records is not None else _toml(self.label)
            mend += f" Keys go in table = {{ file = {file}, ... }}."
        return RoostError(f"{place}: {problem} {mend}".rstrip())

    def key(self, name: str, value: str | int | Sequence[str | int] | Mapping[str, str]) -> str:
        """A key as the user would write it."""
        if self.purpose != "files":
            return f"{name} = {_toml(value)}"
        import shlex

        if isinstance(value, Mapping):
            value = [f"{old}={new}" for old, new in value.items()]
        word = str(value) if isinstance(value, str | int) else ",".join(map(str, value))
        return f"--{name} {shlex.quote(word)}"

    def skipping(self, line: int) -> str:
        return self.key("skip", sorted({*self.options.skip, line}))

    def check_size(self, rows: int) -> None:
        if rows > MAX_POINTS:
            raise self.error(0, f"the table has more than the limit of {MAX_POINTS:,} rows. Split it.")

    def refuse_keys(self, kind: str, *keys: str) -> None:
        for key in keys:
            if getattr(self.options, key) != TableOptions._field_defaults[key]:
                raise self.error(0, f"{key} means nothing for {kind}. Remove it.")


def _toml(value: object) -> str:
    if not isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    pairs = [f"{key if key.isascii() and key.isidentifier() else _toml(key)} = {_toml(value[key])}" for key in value]
    return f"{{ {', '.join(pairs)} }}"
