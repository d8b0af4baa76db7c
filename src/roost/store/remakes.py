"""The results that a run has found it must make again, as their intermediates are wanted and no one holds them."""

from collections.abc import Mapping
from typing import NamedTuple

from roost.common.manifest import Entry
from roost.files import read_json, write_json
from roost.store.layout import StepLayout
from roost.store.records import Extra, Output, Result
from roost.store.signatures import digest_of


class Remake(NamedTuple):
    attempt: int  # the last that no longer serves
    essence: str
    origin: tuple[int, float]  # see `Result.origin`


def essence_of(signature: str, columns: str, extra: Extra) -> str:
    """The same for two successes that a later step couldn't tell apart."""
    outputs = [Output(*fields) for fields in extra.get("outputs") or ()]
    held = map(Entry._make, extra.get("intermediates", ()))
    files = [(each.path, each.digest) for each in outputs] + [(each.path, each.target) for each in held]
    return digest_of(signature, columns, files)


def read_remakes(layout: StepLayout, run: str) -> dict[str, Remake]:
    """By point."""
    stored = read_json(layout.remakes)
    remakes = stored["remakes"] if stored and stored["run"] == run else {}
    return {point: Remake._make(fields) for point, fields in remakes.items()}


def add_remakes(layout: StepLayout, run: str, results: Mapping[str, Result]) -> None:
    remakes = read_remakes(layout, run)
    for point, each in results.items():
        remakes[point] = Remake(each.attempt, essence_of(each.signature, each.columns, each.extra or {}), each.origin)
    write_json(layout.remakes, {"run": run, "remakes": remakes})
