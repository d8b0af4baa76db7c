"""Print a contest's outcome, and judge it against the targets."""

import textwrap
from collections.abc import Mapping
from typing import Any

from benchmarks.contest import ROOST, Contest, Results, Target
from benchmarks.referee import Record

MISSED = "MISSED"


def heading(contest: Contest) -> str:
    site = contest.site
    where = f"{site['hosts']} hosts x {site['cpus']} cores, {site['rate']}, {site['suite']}" if site else "local"
    return f"{contest.name} ({where}): {contest.title}"


def medians(records: Mapping[str, Record]) -> Results:
    return {name: median for name, record in records.items() if (median := record.median)}


def table(contest: Contest, records: Mapping[str, Record]) -> list[str]:
    results = medians(records)
    lines = []
    for name, record in records.items():
        if name not in results:
            trouble = f"FAILED: {record.failure}" if record.failure else f"can't be installed: {record.unavailable}"
            lines.append(f"  {name:20} {textwrap.indent(trouble, ' ' * 6).lstrip()}")
            continue
        sample = results[name]
        cells = [f"  {name:20}{sample.seconds:9.3f} s"]
        if contest.tasks:
            cells.append(f"{contest.tasks / sample.seconds:9,.0f}/s")
        if ROOST in results and len(results) > 1:
            cells.append(f"{sample.seconds / results[ROOST].seconds:7.2f}x")
        times = [run.seconds for run in record.samples]
        notes = [f"{len(times)} runs, {min(times):.3f} to {max(times):.3f} s" if len(times) > 1 else "1 run"]
        notes += [f"{_number(value)} {figure}" for figure, value in sample.figures.items()]
        lines.append("  ".join([*cells, "; ".join(notes)]))
    return lines


def verdict(target: Target, results: Results, full_size: bool) -> str:
    value = target.measure(results) if ROOST in results else None
    wanted = f"{'at least' if target.at_least else 'at most'} {target.bound:g}"
    if value is None:
        return f"not measured: {target.what} ({wanted})"
    outcome = ("met" if target.is_met(value) else MISSED) if full_size else "not judged at this size"
    return f"{outcome}: {target.what} {_number(value)} ({wanted})"


def as_json(contest: Contest, records: Mapping[str, Record]) -> dict[str, Any]:
    contenders = {
        name: {
            "runs": [{"seconds": sample.seconds, **sample.figures} for sample in record.samples],
            "trouble": record.failure or record.unavailable or None,
        }
        for name, record in records.items()
    }
    return {"name": contest.name, "title": contest.title, "site": contest.site, "contenders": contenders}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
