"""Each key and command at a size and at ten times that, which should cost at most ten times the CPU and memory."""

import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.contenders.roost import FILE, STEP
from benchmarks.contest import ROOST, Contest, Sizes, at_most
from benchmarks.places import CORES, PEAK, Place, Sample

_TIMES = 10
_WORST = "x CPU at worst"
_MEMORY = "x memory"
_RUN = f"run {FILE} -j {CORES}"
_COMMANDS = {  # any other is just its name and the file
    "run": _RUN,
    "rerun": _RUN,
    "edited": _RUN,
    "forced": f"{_RUN} --rerun {STEP}",
    "accepted": f"{_RUN} --accept {STEP}",
    "trial": f"{_RUN} --limit 1",
    "recheck": f"check {FILE}",
    "svg": f"graph {FILE} --format svg",
    "results": f"results {FILE} {STEP} --all",
    "json": f"results {FILE} {STEP} --format json",
    "logs": f"logs {FILE} {STEP} --all",
    "data": "data add events files.csv",
    "replay": f"replay {FILE} {STEP} i=1",
    "wipe": f"clean {FILE} --results --yes",
}


@dataclass(frozen=True)
class Case:
    """See cases.toml."""

    title: str
    size: int
    commands: str
    experiment: str
    files: Mapping[str, str] = field(default_factory=dict)
    before: Mapping[str, str] = field(default_factory=dict)


def _expanded(template: str, size: int) -> str:
    def repeated(match: re.Match[str]) -> str:
        return "".join(_numbered(match[1], i) for i in range(1, size + 1))

    return re.sub("<<(.*?)>>", repeated, template, flags=re.DOTALL).replace("%N", str(size))


def _numbered(text: str, i: int) -> str:
    return text.replace("%i", str(i)).replace("%p", str(i - 1)).replace("%h", str(i // 2))


def _play(case: Case, size: int, place: Place) -> dict[str, Sample]:
    for folder in filter(Path.is_dir, place.folder.iterdir()):
        shutil.rmtree(folder)
    place.env["ROOST_CATALOG"] = str(place.folder / f"catalog{size}")
    for name, template in {FILE: case.experiment, **case.files}.items():
        text = _expanded(template, size)
        numbers: Sequence[int] = range(1, size + 1) if "%i" in name else [0]
        for i in numbers:
            (place.folder / _numbered(name, i)).parent.mkdir(parents=True, exist_ok=True)
            place.write(_numbered(name, i), _numbered(text, i))
    samples = {}
    for command in case.commands.split():
        if command in case.before:
            place.time("bash", "-ec", _expanded(case.before[command], size))
        samples[command] = place.time("roost", *_COMMANDS.get(command, f"{command} {FILE}").split())
    return samples


def _measure(case: Case, size: int, place: Place) -> Sample:
    small, large = _play(case, size, place), _play(case, size * _TIMES, place)
    ratios = {command: large[command].cpu_seconds / small[command].cpu_seconds for command in large}
    small_peak, peak = (max(sample.figures[PEAK] for sample in samples.values()) for samples in (small, large))
    figures = {}
    for command, sample in large.items():
        figures |= {f"s {command}": sample.cpu_seconds, f"x {command}": ratios[command]}
    figures |= {_WORST: max(ratios.values()), PEAK: peak, _MEMORY: peak / small_peak}
    return Sample(0, sum(sample.seconds for sample in large.values()), figures)


def contests(size: Sizes) -> Iterator[Contest]:
    targets = [at_most(1.3 * _TIMES, _WORST), at_most(_TIMES, _MEMORY)]  # with room for noise and for sorting
    for name, keys in tomllib.loads(Path(__file__).with_name("cases.toml").read_text()).items():
        case = Case(**keys)
        count = size(case.size, 2)
        title = case.title.replace("%N", f"{count:,} to {count * _TIMES:,}")
        yield Contest(f"growth.{name}", title, {ROOST: partial(_measure, case, count)}, targets)
