"""The results that a run has found it must make again, as their intermediates are wanted and no one holds them."""

from collections.abc import Mapping

from roost.files import read_json, write_json
from roost.store.layout import StepLayout


def read_remakes(layout: StepLayout, run: str) -> dict[str, int]:
    """By point: the last attempt that no longer serves."""
    stored = read_json(layout.remakes)
    return dict(stored["attempts"]) if stored and stored["run"] == run else {}


def add_remakes(layout: StepLayout, run: str, attempts: Mapping[str, int]) -> None:
    write_json(layout.remakes, {"run": run, "attempts": {**read_remakes(layout, run), **attempts}})
