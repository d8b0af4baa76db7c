"""The warnings that `check`, `run` and `submit` give about a step."""

from roost.common.manifest import URL
from roost.common.urls import Version, digest_of_url, url_in
from roost.humanize import listed
from roost.plan.plan import Plan
from roost.spec.lint.steps import SAMPLE, lint


def warnings_about(plan: Plan) -> list[str]:
    names = plan.names if plan.has_points and not plan.step.rounds else None
    return lint(plan.spec, plan.step, names, plan.points[:SAMPLE]) + _about_urls(plan)


def _about_urls(plan: Plan) -> list[str]:
    entries = [entry for each in (plan.inputs, *plan.input_sets) for entry in each if entry.kind == URL]
    urls = [(url_in(entry.target), entry.digest) for entry in entries]
    unknown = {url.shown for url, digest in urls if url and digest == digest_of_url(url, Version())}
    if not unknown:
        return []
    problem = (
        f"roost can't tell when {listed(unknown, 3)} changes, as it gets no ETag, nor a size and a date. "
        "Give new contents a new name, or use --rerun."
    )
    return [plan.spec.source.step_message(plan.step.name, "inputs", problem)]
