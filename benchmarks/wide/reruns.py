"""Results folders with a long past."""

from benchmarks.contenders import roost
from benchmarks.contenders.roost import FILE, STEP
from benchmarks.places import Place, Sample, expect
from benchmarks.sweep import Sweep

_TASKS = 2000


def undone_edits(edits: int, place: Place) -> Sample:
    """The clock runs for the last undo, which brings the first results back."""

    def run(version: int) -> Sample:
        place.write("model.py", f"def scale(i):\n    return i * {version}\n")
        return roost.run(place, roost.step(count=_TASKS, run={"call": "model.py:scale", "reuse": True}))

    first = run(1)
    for version in range(edits):
        last = run(version + 2)
    undo = run(1)
    roost.check_rows(Sweep(_TASKS), roost.rows(place))
    status = place.time(*roost.command(place, ["status", FILE], "print(experiment.status())"))
    expect(f"{_TASKS:,} from before" in status.stdout, f"tasks ran again: {status.stdout}")
    undo.figures |= {"s for the first run": first.seconds, "s for the last edit": last.seconds}
    return undo


def history(count: int, place: Place) -> Sample:
    """Every task fails once. The clock runs for `history` alone."""
    run = roost.run(place, roost.step(count=count, run='test "$ROOST_ATTEMPT" = 2', retries=1))
    whole = place.time(*roost.command(place, ["history", FILE], "print(*experiment.history(), sep='\\n')"))
    python = f"print(*experiment.history({STEP!r}, {{'i': {count}}}), sep='\\n')"
    one = place.time(*roost.command(place, ["history", FILE, STEP, f"i={count}"], python))
    expect(f"retried (i={count})" in one.stdout, f"the last task's retry is not in {one.stdout[-300:]}")
    whole.figures = {"lines": whole.stdout.count("\n"), "s for one task's": one.seconds, "s for the run": run.seconds}
    return whole
