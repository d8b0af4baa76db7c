"""What separates the cells of a text table."""

import re
from collections.abc import Sequence
from itertools import islice

from roost.spec.tables.grid import BLANKS, SAMPLE, Row, words_over_numbers
from roost.spec.tables.model import Reading

_SEPARATORS = ",\t;|"
_QUOTED_CELL = r'(?<![^,;|\s])"(?:[^"]|"")*+"'
_WORD = r'"((?:[^"\\]|\\.|"")*+)"(?!\S)|\S+'  # R writes a quote inside quotes as \", and pandas as ""


def words_in(line: str, most: int = -1) -> list[str]:
    """Cells that blanks separate. After `most` of them, the rest of the line is one more."""
    if '"' not in line:
        return line.strip().split(None, most)
    words: list[str] = []
    for match in re.finditer(_WORD, line):
        if len(words) == most:
            return [*words, line[match.start() :].strip()]
        words.append(match[0] if match[1] is None else re.sub(r'\\"|""', '"', match[1]))
    return words


def first_lines(text: str) -> list[str]:
    """Of those that aren't blank."""
    lines = (match[0] for match in re.finditer(r".+", text))
    return list(islice((line for line in lines if re.search(r'[^\s",;|]', line)), SAMPLE))


def choose_separator(text: str, reading: Reading) -> str:
    """A table of one column has its file's usual separator, or none."""
    start = re.match(rf"(?:\s*.*){{{SAMPLE}}}", text)
    assert start
    bare = first_lines(re.sub(_QUOTED_CELL, lambda cell: cell[0] if cell[0] == '""' else "quoted", start[0]))
    if not bare:
        return ","
    usual = "\t" if reading.label.lower().endswith(".tsv") else ","
    names = reading.options.names
    if len(names) == 1:
        return usual if all(usual in line for line in bare) else ""

    def merit(separator: str) -> tuple[int, int, bool]:
        return sum(separator in line for line in bare), bare[0].count(separator), separator == "\t"

    best = max(_SEPARATORS, key=merit)
    holding = [line for line in bare if best in line]
    if names and len(holding) < len(bare) / 2:
        return BLANKS
    if holding and (best in bare[0] or names):
        return best
    is_set_apart = bool(re.match(r"\s*.+\n[ \t]*\n", start[0]))
    if holding and not reading.options.header and _separates_under_title(bare, best, usual, is_set_apart):
        return best
    return BLANKS if _blanks_separate(first_lines(text) or bare, reading) else usual


def _separates_under_title(lines: Sequence[str], separator: str, usual: str, is_set_apart: bool) -> bool:
    """Under a header of one name, cells may hold what would otherwise separate them, as commands hold ; and |."""
    holding = [line for line in lines if separator in line]
    rows = [Row(0, [cell.strip() for cell in line.split(separator)]) for line in holding]
    if words_over_numbers(rows[0], rows[1:]) and not rows[0].has_numbers:
        return True
    if separator == "\t":
        return any("\t" in line.strip() for line in holding)
    widths = {len(line.split()) for line in lines[1:]}
    is_padded = all(f"{separator} " in line for line in holding)
    if len(widths) == 1 and min(widths) > 1 and min(widths) - len(lines[0].split()) in (0, 1) and not is_padded:
        return False  # the rows fit the first line if blanks separate them
    is_names = re.fullmatch(r"[\w .-]*", holding[0].replace(separator, ""))
    if lines[0].strip().isidentifier() and not is_set_apart:
        return separator == ";" and holding[0] == lines[1] and bool(is_names) and "; " not in lines[1]
    return bool(is_names) and (separator != "," or usual == ",") and len(holding) > 1 and holding[-1] == lines[-1]


def _blanks_separate(lines: Sequence[str], reading: Reading) -> bool:
    first, *rest = (Row(0, words_in(line)) for line in lines)
    if len(first.cells) > 1:
        return first.has_numbers or any(len(row.cells) > 1 for row in rest)
    if rest and all(len(row.cells) == 2 and line[0] == '"' for row, line in zip(rest, lines[1:], strict=True)):
        return True  # one column from R, with its row names
    # One word is the name of the only column, unless a whole table follows.
    if reading.options.header or len(rest) < 2 or len({len(row.cells) for row in rest}) > 1:
        return False
    return len(rest[0].cells) > 1 and not rest[0].has_numbers and bool(words_over_numbers(rest[0], rest[1:]))
