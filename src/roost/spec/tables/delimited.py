"""Splitting text into rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from roost.spec.tables.grid import BLANKS, Grid, Remark, Row, are_colours, is_number, starts_remark
from roost.spec.tables.model import Reading
from roost.spec.tables.separator import choose_separator, first_lines, words_in

_PADDING = " \t\xa0"
_QUOTED = r'"(?:[^"]++|"")*+"'
_CHUNK = 2**20


def text_grid(text: str, reading: Reading) -> Grid:
    separator = reading.options.separator
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to name the separator
        text = text[hint.end() - 1 :]
        separator = hint[1] if separator is None else separator
    text, remarks = without_comments(without_skipped(text, reading), reading)
    if separator is None:
        separator = choose_separator(text, reading)
    if separator == BLANKS:
        rows = _blank_separated(text, reading)
    else:
        rows = _delimited(_unpadded(text, separator), separator, reading)
    lines = first_lines(text)
    starts_quoted = len(lines) > 1 and lines[0][0] == lines[1][0] == '"'
    return Grid(rows, [_remark(line, each, separator) for line, each in remarks], separator, starts_quoted)


def without_skipped(text: str, reading: Reading) -> str:
    """The lines that `skip` and `header` rule out become blank, so that the others keep their numbers."""
    header, skip, comment = reading.options.header or 0, reading.options.skip, reading.options.comment
    last = max([header, *skip])
    if not last:
        return text
    lines = text.removesuffix("\n").split("\n", last)
    if len(lines) < last:
        raise reading.error(0, f"there is no line {last}: the table has {len(lines)}. Correct header or skip.")
    for number in chain(range(1, header), skip):
        lines[number - 1] = ""
    if header:
        lines[header - 1] = re.sub(rf"^ *(?:{re.escape(comment or '#')})+", "", lines[header - 1])
    return "\n".join(lines)


def without_comments(text: str, reading: Reading) -> tuple[str, list[tuple[int, str]]]:
    """The text with its comments and its # lines made blank; and those # lines, with their numbers."""
    comment = reading.options.comment
    marks = [mark for mark in ("#", comment) if mark and mark in text]
    if comment == "" or not marks or (comment is None and are_colours(first_lines(text)[1:])):
        return text, []
    remarks = []
    line, counted = 1, 0

    def blanked(match: re.Match[str]) -> str:
        nonlocal line, counted
        found = match["comment"]
        if not found or (found[0] == "#" and not starts_remark(found)):
            return match[0]
        line += text.count("\n", counted, match.start())
        counted = match.start()
        if not (comment and comment != "#" and found.startswith(comment)):
            remarks.append((line, found))
        return ""

    starts = rf"(?m)^ *(?P<comment>(?:{'|'.join(map(re.escape, marks))}).*)"
    if not re.search(starts, text):
        return text, []
    quoted_cell = rf"(?<![^,;|\t\n]) *{_QUOTED}(?= *(?:[,;|\t]|$))"  # its lines may start with anything
    return re.sub(f"{starts}|{quoted_cell}", blanked, text), remarks


def _remark(line: int, text: str, separator: str) -> Remark:
    rest = text.lstrip("#")
    if separator == BLANKS:
        cells = words_in(rest)
    else:
        cells = [cell.strip(_PADDING + '"') for cell in (rest.split(separator) if separator else [rest])]
    return Remark(Row(line, cells), is_spaced=not re.match(r"#[^# ]", text))


def _lines(text: str) -> Iterator[str]:
    """In pieces, since a StringIO takes four bytes for each character."""

    def pieces() -> Iterator[io.StringIO]:
        start = 0
        while start < len(text):
            end = text.find("\n", start + _CHUNK) + 1 or len(text)
            yield io.StringIO(text[start:end])
            start = end

    return chain.from_iterable(pieces())


def _delimited(text: str, separator: str, reading: Reading) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(_lines(text), delimiter=separator or "\0", strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise reading.error(
            line,
            f"a quote isn't closed at the end of its cell, or a cell is too long ({error}).",
            f'Inside quotes, double each quote: "5"" nail". If the line is a note, add {reading.skipping(line)}.',
        ) from None


def _unpadded(text: str, separator: str) -> str:
    """The text without the blanks round its cells. The csv module can't tell those from blanks inside quotes."""
    blanks = "".join(blank for blank in _PADDING if blank != separator)
    edges = separator + "\n"
    padded = any(blank + edge in text or edge + blank in text for blank in blanks if blank in text for edge in edges)
    if not padded and text[:1] not in blanks and text[-1:] not in blanks:
        return text
    blank, inside = f"[{blanks}]", f"[^{re.escape(edges)}]"
    return re.sub(rf"(?<!{inside})(?:{blank}*+({_QUOTED})|{blank}++)|(?<!{blank}){blank}++(?!{inside})", r"\1", text)


def _blank_separated(text: str, reading: Reading) -> Iterator[tuple[int, list[str]]]:
    width = 0 if reading.options.header else len(reading.options.names)
    for line, each in enumerate(_lines(text), 1):
        cells = words_in(each)
        if 0 < width < len(cells):
            cells = _with_rest(each, width, cells)
        if any(cells):
            yield line, cells


def _with_rest(line: str, width: int, cells: list[str]) -> list[str]:
    """As in HTCondor's `queue ... from`, the last name takes the rest of the line, unless that looks like a slip."""
    rest = cells[width - 1 :]
    if all(map(is_number, rest)) or "#" in rest:
        return cells
    return [*cells[: width - 1], words_in(line, width - 1)[-1]]
