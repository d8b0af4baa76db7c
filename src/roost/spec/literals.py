"""From what users type, or Python gives, to tagged values that keep their spelling."""

import datetime
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from roost.common.values import Spelt, json_form
from roost.spec.limits import MAX_VALUE_BYTES

# No leading zeros, so that 007 stays text. A match with no group is an integer.
_PLAIN_NUMBER = r"[+-]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][+-]?[0-9]{1,3})?"
_WHOLE_NUMBERS = r"(?:(?:0|[1-9][0-9]{0,99})(?:,(?!$)|$))++"


def float_text(number: float) -> str:
    """As typed if it was typed; otherwise the shortest exact spelling, with 0.00002 preferred to 2e-05."""
    if isinstance(number, Spelt):
        return number.text
    text = repr(float(number))
    if "e-0" not in text:
        return text
    digits, _, exponent = text.lstrip("-").replace(".", "").partition("e-")
    return f"{'-' if number < 0 else ''}0.{'0' * (int(exponent) - 1)}{digits}"


def simplified(thing: Any) -> Any:
    """The JSON counterpart of a date, a path, or an object of NumPy or pandas. Raises ValueError for anything else."""
    if isinstance(thing, datetime.date | datetime.time) and thing == thing:  # pandas' NaT differs from itself
        return thing.isoformat().replace("+00:00", "Z")
    if isinstance(thing, os.PathLike):
        return os.fsdecode(thing)
    try:
        return json_form(thing)
    except TypeError:
        problem = f"this {type(thing).__name__} can't be passed to a task. Use numbers, text, true, false or lists."
        raise ValueError(problem) from None


def is_frame(thing: Any) -> bool:
    """Whether it is a DataFrame, of pandas or Polars, without importing either."""
    return any(kind.__name__ == "DataFrame" for kind in type(thing).__mro__)


def tagged(thing: Any) -> str:
    """The value for a parameter or a var. Raises ValueError with a message for the user."""
    if isinstance(thing, bool):
        return "btrue" if thing else "bfalse"
    if isinstance(thing, int):
        return f"i{int(thing)}"
    if isinstance(thing, float):
        return "f" + float_text(thing)
    if isinstance(thing, str):
        return "s" + passable(thing)
    if thing is None or isinstance(thing, list | tuple | dict):
        try:
            return "j" + passable(json.dumps(thing, default=simplified))
        except TypeError as error:
            raise ValueError(f"{error}. Use text as the keys of a dict.") from None
    return tagged(simplified(thing))


def passable(text: str) -> str:
    """The text, if an environment variable can hold it."""
    if "\0" in text:
        raise ValueError(f"{shown(text)} holds a NUL character, which no program can be given. Remove it.")
    if len(text) * 4 > MAX_VALUE_BYTES and len(text.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise ValueError(f"{shown(text)} is longer than {MAX_VALUE_BYTES:,} bytes. Put it in an input file.")
    return text


def inferred(cells: Sequence[str]) -> list[str]:
    """Values for untyped texts: numbers if all are plain numbers, booleans if all are true or false, else text."""
    digits = "".join(cells)
    if digits.isascii() and digits.isdecimal() and re.fullmatch(_WHOLE_NUMBERS, ",".join(cells)):
        return ["i" + cell for cell in cells]  # the commonest column, in one match
    number = re.compile(_PLAIN_NUMBER).fullmatch
    values = []
    for cell in cells:
        if not (found := number(cell)):
            tag = "b" if {"true", "false"}.issuperset(map(str.lower, cells)) else "s"
            return [tag + cell for cell in cells]
        values.append(("f" if found.lastindex else "i") + cell)
    return values


def is_dressed_number(text: str) -> bool:
    """Whether it is a number as a spreadsheet shows it, like 1,234 or (3) or 5%. One like 007 is just a label."""
    dressed = r"[-+(\u2212\uff0d]?[$\xa3\u20ac]? ?\d[\d,.' \xa0\u202f\uff0c\uff0e]* ?[%\xa3\u20ac)-]?"
    return bool(re.fullmatch(dressed, text)) and not re.fullmatch(r"[0-9.]+", text) and inferred([text])[0][0] == "s"


def shown(thing: Any) -> str:
    """A short spelling of a value, for a message."""
    text = float_text(thing) if isinstance(thing, float) else json.dumps(thing, ensure_ascii=False, default=repr)
    return text if len(text) <= 70 else text[:67] + "..."
