"""Rows that fit the header but are no points: units, notes, totals, and the header again."""

import math
import re
from collections.abc import Collection, Sequence

from roost.spec.literals import shown
from roost.spec.tables.grid import GAPS, SAMPLE, is_boolean, is_number
from roost.spec.tables.header import is_like
from roost.spec.tables.model import AS_TEXT, LEFT_OFF, Body, Reading

# Words that a program takes in place of a number, so that above numbers they are no unit.
_SETTINGS = re.compile(
    r"(?i)auto\w*|none|null|n/a|default|all|any|max|full|best|off|on|no|yes|base(line)?|control|ctrl|ref(erence)?"
    r"|latest|random|unlimited|unknown|sqrt|scale|adaptive|mock|blank|wt|x|y|mt|[a-z_-]*[0-9][\w.-]*"
)
_POWER_OF_A_UNIT = re.compile(r"[kcmun]?[ms]-?[123]")
_NOTE = re.compile(r"(?i)[*\u2020]\s*\w.* |(notes?|sources?|legend|key|n\.?b\.?)\b.*[: ]|.*: |(\S+ +){3}\S|.* .*\.$")


class Strays:
    """Each check raises an error that shows `skip`. A column that `types` calls text raises no suspicion."""

    def __init__(self, names: Sequence[str], body: Body, texts: Collection[int], reading: Reading) -> None:
        self._names = names
        self._columns, self._lines = body
        self._texts = texts
        self._reading = reading

    def refuse(self, is_workbook: bool) -> None:
        if self._lines:
            self._repeated_header()
            self._units()
            self._notes(is_workbook)
            self._totals()
            self._closing_words()

    def _refuse(self, row: int, problem: str, place: int | None = None, other_mend: str = "") -> None:
        reading, line = self._reading, self._lines[row]
        mend = f"Add {reading.skipping(line)}{other_mend}."
        if place is not None and reading.purpose != "files":
            mend += f" If it is a point, add {reading.key('types', {self._names[place] or 'row': 'text'})}."
        raise reading.error(line, problem, mend)

    def _row(self, row: int) -> list[str]:
        return [column[row] for column in self._columns]

    def _repeated_header(self) -> None:
        names, last = list(self._names), self._columns[-1]
        if len(names) == 1:
            rows = [0] if self._reading.options.names and last[0] == names[0] else []
        else:
            rows = [row for row, cell in enumerate(last) if cell == names[-1]] if names[-1] in last else []
        for row in rows:
            first, *rest = self._row(row)
            if [first.lstrip("\ufeff"), *rest] == names:
                self._refuse(row, "the header is repeated here.")

    def _units(self) -> None:
        cells = self._row(0)
        if all(re.fullmatch(r"[-=:+]{3,}|", cell) for cell in cells):
            self._refuse(0, "this looks like a rule under the header.")
        if any(is_number(cell) and cell != "1" for cell in cells):  # 1 is also the unit of a ratio
            return
        if any(map(self._is_ordinary, range(len(cells)))):
            return
        filled = [cell for cell in cells if cell not in GAPS]
        is_bracketed = len(cells) > 1 and all(re.fullmatch(r"[(\[][^\d,'\"]+[)\]]", cell) for cell in filled)
        for place, cell in enumerate(cells):
            could_be_unit = not _SETTINGS.fullmatch(cell) or _POWER_OF_A_UNIT.fullmatch(cell)
            if _is_word(cell) and place not in self._texts and could_be_unit and not re.match(r"\W*[0-9][^/]*$", cell):
                below = self._columns[place][1:]
                if _are_numbers(below) or (is_bracketed and below and not below[0].startswith(("(", "["))):
                    reading = self._reading
                    header = f", or {reading.key('header', self._lines[0])} if it is the header"
                    self._refuse(0, f"{shown(cell)} makes this look like a row of units.", place, header)

    def _is_ordinary(self, place: int) -> bool:
        """Whether the first row's cell is plainly a value, like the texts below it."""
        cell, *below = self._columns[place][:SAMPLE]
        below = [each for each in below if each not in GAPS]
        return cell not in GAPS and cell != "-" and not _are_numbers(below) and is_like(cell, below, True)

    def _notes(self, is_workbook: bool) -> None:
        """A spreadsheet pads a footnote with empty cells, and a comma in a footnote makes it a short row."""
        first, last = self._columns[0], self._columns[-1]
        if len(self._columns) == 1 or 0 in self._texts or ("" not in last and LEFT_OFF not in last):
            return
        sparse = [
            row
            for row, (second, cell) in enumerate(zip(self._columns[1], last, strict=True))
            if cell == LEFT_OFF or (not cell and not second and self._is_alone(row))
        ]
        if all(first[row].isdecimal() for row in sparse):
            return
        excluded = set(sparse)
        usual = [cell for row, cell in enumerate(first) if row not in excluded]
        are_numbers, are_prose = _are_numbers(usual), any(map(_NOTE.match, usual[:SAMPLE]))
        most_blanks = max((cell.count(" ") for cell in usual or first), default=0)
        for row in sparse:
            cell = first[row]
            if cell in GAPS or is_number(cell) or cell.startswith(AS_TEXT):
                continue
            is_trailing = row > 0 and row + len(sparse) >= len(first) and self._is_alone(row)
            is_footer = is_trailing and (self._follows_a_break(row) or (is_workbook and len(self._columns) > 2))
            is_wordy = last[row] == LEFT_OFF and cell.count(" ") > most_blanks + 1
            if are_numbers or is_footer or is_wordy or (_NOTE.match(cell) and not are_prose):
                self._refuse(row, f"{shown(cell)} looks like a note.", 0)

    def _is_alone(self, row: int) -> bool:
        return not any(column[row] not in ("", LEFT_OFF) for column in self._columns[1:])

    def _follows_a_break(self, row: int) -> bool:
        """Whether the table's first blank line is just above it."""
        lines, options = self._lines, self._reading.options
        is_first = lines[row - 1] - lines[0] == row - 1 and row > 1
        return is_first and lines[row] > lines[row - 1] + 1 and not options.skip and not options.comment

    def _closing_words(self) -> None:
        """A footnote may happen to split into as many cells as a row has."""
        cells = self._row(-1)
        if len(self._lines) < 2 or any(map(is_number, cells)):
            return
        places = [
            place
            for place, cell in enumerate(cells)
            if _is_word(cell) and not _SETTINGS.fullmatch(cell) and place not in self._texts
        ]
        spoilt = [place for place in places if _are_numbers(self._columns[place][:-1])]
        if len(spoilt) > 1 or (spoilt and len(cells) > 1 and re.match(r"(?i)\*|(notes?|sources?)\b|.*:$", cells[0])):
            self._refuse(-1, f"{shown(cells[spoilt[0]])} makes this look like a note.", spoilt[0])

    def _totals(self) -> None:
        is_labelled = re.fullmatch(r"(?i)(grand )?(totals?|sum):?", self._columns[0][-1])
        if len(self._lines) > 2 and is_labelled and 0 not in self._texts and any(map(_adds_up, self._columns)):
            self._refuse(-1, "this looks like a row of totals.", 0)


def _is_word(cell: str) -> bool:
    return cell not in GAPS and not is_number(cell) and not is_boolean(cell) and not cell.startswith(AS_TEXT)


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(cell in GAPS or is_number(cell) for cell in cells) and not GAPS.issuperset(cells)


def _adds_up(cells: Sequence[str]) -> bool:
    try:
        *parts, total = (0.0 if cell in GAPS else float(cell) for cell in cells)
    except ValueError:
        return False
    return total != 0 and math.isclose(sum(parts), total, rel_tol=1e-4)
