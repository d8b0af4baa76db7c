"""Gathering what the report shows, and filling in its template."""

import json
import time
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from roost import humanize as words
from roost.report import diagram, graph
from roost.report.clock import moment
from roost.report.frame import Figure
from roost.report.histogram import brief_time, distributions
from roost.report.scatter import Results, results_of
from roost.report.svg import asset, printable, shortened
from roost.report.tasks import Spans, Tasks
from roost.report.timeline import timeline
from roost.store import states
from roost.store.layout import Layout
from roost.store.provenance import read_provenance
from roost.store.states import read_run
from roost.view.status import read_status
from roost.view.summary import StepStatus

_PLOTS_IN_ALL, _INPUTS_IN_ALL, _MOST_OPEN = 240, 500, 12


class Traffic(NamedTuple):
    from_submit: int
    from_peers: int
    outputs: int
    in_place: int
    kept: int

    @property
    def moved(self) -> int:
        return self.from_submit + self.from_peers + self.outputs

    @property
    def local(self) -> int:
        return self.in_place + self.kept


class Section(NamedTuple):
    step: StepStatus
    spans: Spans
    traffic: Traffic
    peak_memory: float
    distributions: list[Figure]
    results: Results

    @property
    def has_charts(self) -> bool:
        return bool(self.distributions or self.results.summaries)


def render(layout: Layout) -> str:
    status = read_status(layout)
    sweeps = sum(step.total is None or step.total > 1 for step in status.steps)
    most_plots = min(24, max(2, _PLOTS_IN_ALL // max(sweeps, 1)))
    sections = [_section(layout, step, most_plots) for step in status.steps]
    ran = [section for section in sections if section.spans.hosts]
    links = {section.step.name: f"#step-{place}" for place, section in enumerate(ran)}
    by_urgency = sorted(status.steps, key=StepStatus.urgency)
    environment = Environment(
        loader=PackageLoader("roost.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=words.counted, listed=words.listed, size=words.size, shortened=shortened)
    environment.filters.update(time=brief_time, moment=moment, commas="{:,}".format, json=json.dumps)
    page = environment.get_template("page.html").render(
        title=layout.results.name.removesuffix(".results"),
        styles=[asset(name) for name in ("colours.css", "diagram.css", "page.css")],
        now=time.time(),
        run=read_run(layout),
        status=status,
        by_urgency=by_urgency,
        troubled=[step for step in by_urgency if step.failed or step.error or step.held or step.avoided],
        links=links,
        diagram=diagram.draw(graph.as_run(status), links),
        timeline=timeline([section.spans for section in ran]),
        hosts=len({host for section in ran for host in set(section.spans.hosts)}),
        task_seconds=sum(sum(section.spans.seconds) for section in ran),
        traffic=Traffic(
            *(sum(section.traffic[place] for section in sections) for place in range(len(Traffic._fields)))
        ),
        with_traffic=[section for section in sections if any(section.traffic)],
        sections=ran,
        provenance={step.name: made for step in status.steps if (made := read_provenance(layout.find(step.name)[1]))},
        most_inputs=max(3, _INPUTS_IN_ALL // max(len(status.steps), 10)),
        most_open=_MOST_OPEN,
        not_run=(states.WAITING, states.BLOCKED, states.POSTPONED, states.SKIPPED),
    )
    return printable(page)


def _section(layout: Layout, step: StepStatus, most_plots: int) -> Section:
    tasks = Tasks(layout, step.name)
    received = (step.traffic.get(key, 0) for key in ("from_submit", "from_peers"))
    traffic = Traffic._make([*received, tasks.output_bytes, step.traffic.get("in_place", 0), tasks.scratch_bytes])
    peak = max((each for each in tasks.memory if each > 0), default=0)
    return Section(step, tasks.spans, traffic, peak, distributions(tasks), results_of(tasks, most_plots))
