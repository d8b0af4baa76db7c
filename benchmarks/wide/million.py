"""A very large run, and then each command on it."""

import csv
import json

from benchmarks.contenders import roost
from benchmarks.contenders.roost import FILE, STEP
from benchmarks.places import Place, Sample, expect
from benchmarks.sweep import Sweep

STATUS = "s for status"


def measure(count: int, place: Place) -> Sample:
    sweep = Sweep(count, answer=lambda i: -i)
    first = roost.call(sweep, place)
    first.figures["s for a rerun"] = roost.call(sweep, place).seconds

    def timed(figure: str, words: list[str], python: str) -> Sample:
        sample = place.time(*roost.command(place, words, python))
        first.figures[figure] = sample.seconds
        return sample

    roost.expect_count(timed(STATUS, ["status", FILE], "print(experiment.status())"), count)

    words, export = ["results", FILE, STEP, "--format"], f"experiment.export({STEP!r}, sys.stdout.buffer, "
    table = timed("s for CSV", [*words, "csv"], export + "'csv')").stdout
    roost.check_rows(sweep, list(csv.DictReader(table.splitlines())))
    table = timed("s for JSON with details", [*words, "json", "--all"], export + "'json', all=True)").stdout
    roost.check_rows(sweep, json.loads(table))
    if place.uses_api:
        total = timed("s for rows", [], f"print(sum(row['value'] for row in experiment.results({STEP!r})))").stdout
        expect(int(total) == sum(map(sweep.answer, sweep.points)), f"wrong sum: {total}")

    timed("s for a report", ["report", FILE], "experiment.report()")
    [page] = place.folder.rglob("*.html")
    first.figures["kB of HTML"] = page.stat().st_size / 1000
    return first
