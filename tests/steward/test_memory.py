"""The steward seldom collects cycles, so whatever is part of one stays in memory."""

import gc

import roost
from roost.plan.plan import Plan
from roost.store.ledger import Ledger

_STEPS = {
    "a": {"sweep": {"i": [1, 2, 3]}, "run": "echo $i > n", "intermediates": ["n"]},
    "b": {"for_each": "a", "run": "cat a/n", "columns": ["n"]},
    "c": {"for_each": "b", "group_by": ["i"], "run": "true"},
}


def test_steps_that_have_ended_are_freed_without_a_collection(tmp_path):
    experiment = roost.Experiment({"steps": _STEPS}, folder=tmp_path)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert experiment.run().ok
        assert experiment.run().ok  # with nothing to do
        gc.collect()
        assert [thing for thing in gc.garbage if isinstance(thing, Ledger | Plan)] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
