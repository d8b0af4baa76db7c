"""What happens at the start of every kind of step."""

from __future__ import annotations

from roost.errors import RoostError
from roost.plan.run import Run
from roost.spec.model import Step
from roost.steward.progress import Progress
from roost.store import states


def passed_over(run: Run, step: Step) -> str | None:
    """The state of a step that isn't to run, which is then also in its status."""
    progress = Progress(run.layout.step(step.name), run.id)
    if step.skip:
        progress.write(state=states.SKIPPED)
    elif reason := states.reason_to_postpone(run.layout, step, run.id):
        progress.write(state=states.POSTPONED, note=reason)
    else:
        return None
    return str(progress.facts["state"])


def open_generated(run: Run, step: Step) -> Run | None:
    """Freeze and begin an experiment that an earlier step wrote. None if it is bad, which its status then says."""
    try:
        inner = run.nest(step)
        inner.freeze()
    except RoostError as error:
        Progress(run.layout.step(step.name), run.id).write(state=states.FAILED, error=str(error), bad_file=True)
        return None
    inner.begin()
    return inner
