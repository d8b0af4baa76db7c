"""Making markup. Every string is escaped unless it is already Markup."""

import re
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from markupsafe import Markup, escape

# XML can't hold these, a terminal obeys them, or they reorder the text around them.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since names often differ only at their ends."""
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[len(text) - (most - 1 - head) :]}"


def tag(name: str, classes: str = "", /, *children: str, tip: str = "", **attributes: object) -> Markup:
    pairs = {"class": classes, **attributes} if classes else attributes
    inside = "".join(
        f' {key.replace("_", "-")}="{escape(f"{round(value, 1):g}" if isinstance(value, float) else value)}"'
        for key, value in pairs.items()
    )
    body = "".join(map(escape, (tag("title", "", tip), *children) if tip else children))
    return Markup(printable(f"<{name}{inside}>{body}</{name}>"))


def path(classes: str, moves: Iterable[str]) -> Markup:
    outline = "".join(moves)
    return tag("path", classes, d=outline) if outline else Markup()


def label(classes: str, text: str, x: float, y: float, most: int = 80, **attributes: object) -> Markup:
    """What doesn't fit shows on hovering."""
    short = shortened(text, most)
    return tag("text", classes, short, tip="" if short == text else shortened(text, 300), x=x, y=y, **attributes)


def picture(classes: str, about: str, width: int, height: int, parts: Iterable[str], /, **attributes: Any) -> Markup:
    return tag("svg", classes, *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=about, **attributes)


def asset(name: str) -> Markup:
    return Markup(files("roost.report").joinpath(name).read_text(encoding="utf-8"))
