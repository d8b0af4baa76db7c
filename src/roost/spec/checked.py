"""Checks of single keys. Each gives the value as the model holds it, or raises ValueError with a message."""

import posixpath
import re

from roost.spec.literals import shown
from roost.spec.model import Allowance, ForEach


def expression(code: str) -> str:
    code = code.strip()
    if "\n" in code:
        code = f"({code}\n)"
    try:
        compile(code, "<expression>", "eval", dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError) as error:
        detail = getattr(error, "msg", "it is nested too deeply")
        raise ValueError(f"this is not a Python expression ({detail}). Put statements in the prelude.") from None
    return code


def pattern(pattern: str) -> str:
    try:
        re.compile(pattern, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"this is not a regular expression ({error}). Write a plain ( as \\(.") from None
    return pattern


def output(path: str) -> str:
    tidy = posixpath.normpath(path)
    if path.startswith(("/", "@", "~/")) or ".." in path.split("/") or tidy == ".":
        raise ValueError(f'{shown(path)} is not inside the task\'s folder. Use a relative path, like "out/fit.dat".')
    return tidy


def allowance(percent: str) -> Allowance:
    found = re.fullmatch(r"\s*([0-9]+(\.[0-9]+)?)\s*%\s*", percent)
    if not found or float(found[1]) > 100:
        raise ValueError(f'{shown(percent)} is not a percentage. Write it like "5%", or a count without quotes.')
    return Allowance(percent=float(found[1]))


def host(name: str) -> str:
    misspelt = name != "submit" and name.lower().rstrip(".") == "submit"
    if misspelt or not re.fullmatch(r"[\w.@${}-]+", name, re.ASCII):
        raise ValueError(f'{shown(name)} is not a host\'s name. Write it like "submit" or "node7".')
    return name


def for_each(target: str) -> ForEach:
    step, slash, rest = target.partition("/")
    if slash and rest != "best":
        raise ValueError(f'{shown(target)} is neither a step nor its winners. Write "{step}" or "{step}/best".')
    return ForEach(step, bool(slash))


def parents(targets: tuple[ForEach, ...]) -> tuple[ForEach, ...]:
    if len(targets) > 2:
        raise ValueError("a join is of two steps. Join two here, and join this step with the third in another.")
    if len({target.step for target in targets}) < len(targets):
        raise ValueError("a step can't be joined with itself. Name two steps.")
    return targets


def distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def positive(amount: float) -> float:
    if amount <= 0:
        raise ValueError("this must be more than 0. Raise it, or leave the key out.")
    return amount
