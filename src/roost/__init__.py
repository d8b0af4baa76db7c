"""Run parameter sweeps where their data is, on a laptop or an HTCondor pool."""

# Every runner and worker imports this package, maybe under Python 3.9, so its names load on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from roost.api import Experiment, load
    from roost.control.doctor import diagnose
    from roost.errors import RoostError
    from roost.mapping.failures import MapError
    from roost.mapping.run import map as map
    from roost.results.rows import Rows
    from roost.view.summary import Status, StepStatus

# `map` is left out, or `from roost import *` would hide Python's own.
__all__ = ["Experiment", "MapError", "RoostError", "Rows", "Status", "StepStatus", "diagnose", "load"]

_HOMES = {
    "MapError": "mapping.failures",
    "RoostError": "errors",
    "Rows": "results.rows",
    "Status": "view.summary",
    "StepStatus": "view.summary",
    "diagnose": "control.doctor",
    "map": "mapping.run",
}


def __getattr__(name: str) -> object:
    if name not in __dir__():
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"roost.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> "list[str]":
    return [*__all__, "map"]
