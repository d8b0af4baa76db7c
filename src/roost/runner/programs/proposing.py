"""The process of a Python proposer: new rows come in as a line of JSON, and its points go out as one."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from roost.common.values import json_form
from roost.runner.work.modules import load_module


def main() -> None:
    path, frozen, name = sys.argv[1:]
    questions, answers = open(os.dup(0), "rb"), open(os.dup(1), "w")  # noqa: SIM115 (they last as long as we do)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    with open(frozen, "rb") as source:
        propose = getattr(load_module(path, source.read()), name)
    rows: list[dict[str, Any]] = []
    for line in questions:
        rows += json.loads(line)
        points = propose(list(map(dict, rows)))
        points = [] if points is None else [points] if isinstance(points, Mapping) else list(points)
        print(json.dumps(points, default=json_form), file=answers, flush=True)
