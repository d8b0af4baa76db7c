"""How a step's task times and peak memory are spread."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median

from roost.humanize import counted, duration, size
from roost.report.frame import HEIGHT, WIDTH, Axis, Figure, framed
from roost.report.scales import Scale, number, wants_log
from roost.report.svg import path, shortened
from roost.report.tasks import Tasks

_TIME_UNITS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SIZE_UNITS = {"KB": 2.0**10, "MB": 2.0**20, "GB": 2.0**30}


def brief_time(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else duration(seconds)


def distributions(tasks: Tasks) -> list[Figure]:
    figures = (
        _histogram(tasks, "task time", tasks.spans.seconds, _TIME_UNITS, brief_time),
        _histogram(tasks, "peak memory", tasks.memory, _SIZE_UNITS, size),
    )
    return [figure for figure in figures if figure]


def _histogram(
    tasks: Tasks, title: str, values: Sequence[float], units: dict[str, float], spell: Callable[[float], str]
) -> Figure | None:
    ordered = sorted(filter(math.isfinite, values))
    if len(ordered) < 2:
        return None
    log = wants_log(ordered)
    typical = median(ordered)
    unit = max((name for name in units if units[name] <= typical), key=units.__getitem__, default=next(iter(units)))
    scale = Scale(ordered[0] / units[unit], ordered[-1] / units[unit], log)
    bins = min(34, max(9, math.isqrt(len(ordered))))
    counts = Counter(min(int(place * bins), bins - 1) for place in scale.places(each / units[unit] for each in ordered))
    tallest, width = max(counts.values()), WIDTH / bins
    bars = (  # a lone outlier keeps a bar that can be seen
        f"M{place * width:.1f} {HEIGHT}v-{max(2.5, HEIGHT * count / tallest):.1f}h{width - 1:.1f}V{HEIGHT}z"
        for place, count in counts.items()
    )
    ticks = scale.ticks()
    name = f"{title} ({unit}, log)" if log else f"{title} ({unit})"
    x = Axis(f"{name} - {scale.offset}" if scale.offset else name, ticks)
    heights = Scale(0.0, float(tallest))
    y = Axis("tasks", heights.ticks() if tallest > 1 else heights.labelled((0, 1), number))
    caption = f"Least {spell(ordered[0])}, median {spell(typical)}, most {spell(ordered[-1])}"
    caption += f" ({shortened(most, 80)})." if (most := tasks.name(values.index(ordered[-1]))) else "."
    if len(ordered) < len(values):
        caption += f" Not measured for {counted(len(values) - len(ordered), 'task')}."
    return Figure(framed("histogram", x, y, [path("bars", bars)]), caption)
