"""Which of a sheet's columns are kept, and under what names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from roost.errors import suggestion
from roost.spec.literals import shown
from roost.spec.names import parameter_problem
from roost.spec.tables.model import LEFT_OFF, Body, Reading, Sheet
from roost.spec.tables.options import Kind

ROW = "row"
_UNNAMED = r"|Unnamed: 0|\.\.\.1"  # as a file has it, and as pandas and readr save it again


class Choice(NamedTuple):
    place: int
    name: str
    kind: Kind | None


def tidy_name(name: str) -> str:
    """`Sample ID` gives `Sample_ID`, and `dose (mg)` gives `dose_mg`."""
    return name if name.isidentifier() else re.sub(r"\W+", "_", name).strip("_") or name


def index_place(names: Sequence[str]) -> int | None:
    """Of the unnamed column before the named ones, in which pandas and R put their labels for rows."""
    first = next((place for place, name in enumerate(names) if not re.fullmatch(_UNNAMED, name)), 0)
    return first - 1 if first else None


def labels_rows(column: Sequence[str], lines: Sequence[int]) -> bool:
    """Whether an index holds more than a count. A skipped line may have taken its number with it."""
    if not any(column):
        return False
    if not all(cell.isascii() and cell.isdecimal() and len(cell) < 19 for cell in column):
        return True
    numbers = list(map(int, column))
    if numbers[0] > 1 and numbers[0] >= lines[0]:
        return True
    steps = ((numbers[row] - numbers[row - 1], lines[row] - lines[row - 1]) for row in range(1, len(numbers)))
    return not all(1 <= step <= lines_between for step, lines_between in steps)


def choose_columns(sheet: Sheet, body: Body | None, reading: Reading, are_inherited: bool = False) -> list[Choice]:
    """The body is needed only if the sheet has an index. Names inherited from a step stay as they are."""
    options = reading.options
    index = index_place(sheet.names)
    names = {
        place: name if are_inherited else tidy_name(name)
        for place, name in enumerate(sheet.names)
        if name and place != index
    }
    if index is not None and body:
        cells = [value[1:] for value in body.columns[index]] if sheet.is_typed else body.columns[index]
        is_wanted = ROW in (*options.use, *options.rename, *options.types) and ROW not in names.values()
        if is_wanted or labels_rows(cells, body.lines):
            names = {index: ROW, **names}
    spellings = [_places_by_name({place: sheet.names[place] for place in names}), _places_by_name(names)]

    def places(key: str, name: str) -> list[int]:
        """A key may call a column what the file does, what that becomes, or what it was renamed."""
        for spelling in spellings:
            if name in spelling:
                return spelling[name]
        problem = f"{key} has {shown(name)}, which is no column. {suggestion(name, set(names.values()))}"
        raise reading.error(sheet.line, problem)

    names.update({place: new for old, new in options.rename.items() for place in places("rename", old)})
    spellings.append(_places_by_name(names))
    kinds = {place: kind for name, kind in options.types.items() for place in places("types", name)}
    kept = dict.fromkeys(place for name in options.use for place in places("use", name)) or names
    choices = [Choice(place, names[place], kinds.get(place)) for place in kept]
    _refuse_twins(sheet, choices, reading)
    if reading.purpose != "files" and not are_inherited:
        _refuse_bad_names(sheet, choices, reading)
    return choices


def _places_by_name(names: dict[int, str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in names.items():
        places.setdefault(name, []).append(place)
    return places


def refuse_unnamed_cells(sheet: Sheet, body: Body, reading: Reading) -> None:
    index = index_place(sheet.names)
    for place, name in enumerate(sheet.names):
        if name or place == index or reading.options.use:
            continue
        for line, cell in zip(body.lines, body.columns[place], strict=True):
            if cell not in ("", LEFT_OFF):
                named = [tidy_name(each) for each in sheet.names if each]
                mend = f"Or leave it out with {reading.key('use', named)}."
                raise reading.error(line, f"{shown(cell)} is in column {place + 1}, which has no name. Name it.", mend)


def _refuse_twins(sheet: Sheet, choices: Sequence[Choice], reading: Reading) -> None:
    seen: dict[str, int] = {}
    for place, name, _ in choices:
        if seen.setdefault(name, place) == place:
            continue
        first, second = sheet.names[seen[name]], sheet.names[place]
        if first == second:
            raise reading.error(sheet.line, f"two columns are named {shown(first)}. Rename one.")
        problem = f"two columns, {shown(first)} and {shown(second)}, would both be named {name}."
        raise reading.error(sheet.line, problem, f"Add {reading.key('rename', {second: name + '_2'})}.")


def _refuse_bad_names(sheet: Sheet, choices: Sequence[Choice], reading: Reading) -> None:
    for place, name, _ in choices:
        if problem := parameter_problem(name):
            rename = reading.key("rename", {sheet.names[place]: _usable(name)})
            raise reading.error(sheet.line, problem, f"Add {rename}, or leave the column out with use.")


def _usable(name: str) -> str:
    import unicodedata

    plain = tidy_name(unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()).strip("_")
    return next(each for each in (plain, plain.lower(), f"x{plain}", "name") if each and not parameter_problem(each))
