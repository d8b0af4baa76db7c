"""A line of numbers, as programs print them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from roost.common.values import MISSING, printed_number

# Fortran writes D or Q for E, and leaves the letter out of an exponent of three digits.
_FORTRAN = r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))[DdQq]([+-]?[0-9]+)|([+-]?[0-9]*\.[0-9]+)([+-][0-9]{3})"
_BETWEEN_PAIRS = r"(?:\s+-\s+|[\s,;|]+|$)"
_SCALE_FACTOR = r"(?m)^[ \t]*((?:[0-9.]+[eE][+-]?[0-9]+|10\^\{?-?[0-9]+\}?)[ \t]*\*)[ \t\r]*$"
_MATRIX_HEADING = r"Columns? [0-9]+(?: (?:through|and) [0-9]+)?:?"


class Misfit(Exception):
    """The line can't be read in just one way. The message says why, and quotes none of it."""


def printed_value(text: str) -> str | None:
    """The value for a number or NA, or None for anything else."""
    if number := printed_number(text):
        return number
    if text == "NA":
        return MISSING + text
    if fortran := re.fullmatch(_FORTRAN, text):
        return "f" + "E".join(filter(None, fortran.groups()))
    return None


def line_values(names: Sequence[str], line: str, above: str) -> dict[str, str]:
    """A value for each name. `above` is the output before the line."""
    values = _bare_values(line)
    if values is None:
        line = _unwrapped(line.strip())
        values = _bare_values(line if "," in line else line.replace(";", ","))
    if values is None:
        return _labelled_values(names, line)
    if len(values) != len(names):
        raise Misfit(f"that is {len(values)}")
    found = dict(zip(_heading(names, above) or names, values))
    return {name: found[name] for name in names}


def scale_factor(above: str) -> str | None:
    """MATLAB and Octave print a factor like `1.0e+03 *` once, above all the rows that it applies to."""
    if "*" not in above:
        return None
    factors = list(re.finditer(_SCALE_FACTOR, above))
    if factors and all(map(printed_value, re.sub(_MATRIX_HEADING, "", above[factors[-1].end() :]).split())):
        return factors[-1][1]
    return None


def _fields(line: str) -> list[str]:
    """Two commas in a row have an empty field between them."""
    return [field for part in line.split(",") for field in part.split() or [""]]


def _bare_values(line: str) -> list[str] | None:
    values = []
    for field in _fields(line):
        value = printed_value(field)
        if value is None:
            return None
        values.append(value)
    return values


def _unwrapped(line: str) -> str:
    """Without R's [1] and its quotes, NumPy's type names, or the brackets of a list, a tuple or a dict."""
    if index := re.match(r"\[1\]\s+", line):
        return line[index.end() :].replace('"', "")
    line = re.sub(r"\bnp\.(?:float|int|uint)[0-9]+\(([^()]*)\)", r"\1", line)
    is_tuple = line[:1] + line[-1:] == "()" and "," in line  # an accountant's (3) is negative
    if is_tuple or line[:1] + line[-1:] in ("[]", "{}"):
        return line[1:-1].strip().removesuffix(",")
    return line


def _heading(names: Sequence[str], above: str) -> list[str] | None:
    """The names in the order of the line above, if that has just them, as with a CSV header or R's named vector."""
    if len(names) < 2 or not above:
        return None
    labels = _fields(above.rstrip().rpartition("\n")[2].replace('"', ""))
    if len(labels) != len(names):
        return None
    found = [name for label in labels if (name := _name_for(label, names))]
    return found if len(set(found)) == len(names) else None


def _labelled_values(names: Sequence[str], line: str) -> dict[str, str]:
    labels = sorted((r"[\s_.-]+".join(map(re.escape, _words(name))) for name in names), key=len, reverse=True)
    pair = re.compile(rf"""(?i)(["']?)({"|".join(labels)})\1(?:\s*[:=]\s*|\s+)([^\s,;|]+){_BETWEEN_PAIRS}""")
    found = {}
    position = 0
    while position < len(line):
        match = pair.match(line, position)
        name = match and _name_for(match[2], names)
        value = match and printed_value(match[3])
        if not (match and name and value):
            raise Misfit("it has more than numbers labelled with those names")
        if name in found:
            raise Misfit(f"it labels {name} twice")
        found[name], position = value, match.end()
    for name in names:
        if name not in found:
            raise Misfit(f"no number is labelled {name}")
    return {name: found[name] for name in names}


def _words(label: str) -> list[str]:
    return re.split(r"[\s_.-]+", label.lower())


def _name_for(label: str, names: Sequence[str]) -> str | None:
    """Case and the marks between words matter only where they tell two names apart."""
    if label in names:
        return label
    alike = [name for name in names if _words(name) == _words(label)]
    return alike[0] if len(alike) == 1 else None
