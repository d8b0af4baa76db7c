"""The warnings that `check`, `run` and `submit` give about a step."""

from __future__ import annotations

from roost.plan.plan import Plan
from roost.spec.lint import SAMPLE, lint


def warnings_about(plan: Plan) -> list[str]:
    names = plan.names if plan.has_points and not plan.step.rounds else None
    return lint(plan.spec, plan.step, names, plan.points[:SAMPLE])
