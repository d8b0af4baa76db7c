"""A task's resources, which may be written with a $name so that a var, or each point, chooses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from roost.common.values import expand, names_used, python_of
from roost.spec import checked
from roost.spec.shapes import Shape, text, whole
from roost.spec.source import KeyPath
from roost.spec.units import parse_duration, parse_size

SIZE = text("a size", '"2GB"').then(parse_size)
DURATION = text("a duration", '"90s", "5m" or "1h30m"').then(parse_duration)
AMOUNTS = {
    "cpus": whole(1),
    "gpus": whole(0),
    "memory": SIZE.then(checked.positive),
    "disk": SIZE.then(checked.positive),
    "timeout": DURATION.then(checked.positive),
}
# What stands for the step as a whole when its points choose. An amount that isn't 0 counts as stated.
LEAST = {"cpus": 1, "gpus": 0, "memory": 1 << 20, "disk": 1 << 20, "timeout": None}


class Chosen(NamedTuple):
    template: str


def choosable(key: str) -> Shape:
    fixed = AMOUNTS[key]

    def convert(value: Any, path: KeyPath) -> Any:
        return Chosen(value) if isinstance(value, str) and names_used(value) else fixed.read(value, path)

    schema = {"anyOf": [fixed.schema, {"type": "string", "pattern": r"\$"}]}
    return fixed._replace(types=(*fixed.types, str), schema=schema, convert=convert)


def amount(key: str, template: str, values: Mapping[str, str]) -> Any:
    """As a Step holds it. Raises Invalid, or KeyError for a name that has no value."""
    names = names_used(template)
    if template in (f"${names[0]}", f"${{{names[0]}}}"):
        return AMOUNTS[key].read(python_of(values[names[0]]), ())
    return AMOUNTS[key].read(expand(template, {name: values[name][1:] for name in names}), ())
