"""Merging every task's file with the user's own command."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from roost.errors import StepFailed
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.spec.model import Merge
from roost.steward.phases.workspace import Workspace

_FEWEST, _MOST = 8, 200  # files for one command of a tree
_MOST_AT_ONCE = 8  # the submit side is shared


def merge_files(run: Run, plan: Plan, merge: Merge, files: list[str], target: Path, stop: threading.Event) -> None:
    with closing(Workspace(run, plan, "merge", plan.merge_files, stop)) as workspace:

        def combine(folder: Path, group: list[str]) -> str:
            workspace.check_stop()
            folder.mkdir()
            out = str(folder / target.name)  # some tools go by the extension
            workspace.shell(merge.shell, group, {"out": out})
            if not os.path.exists(out):
                raise StepFailed('merge: its command wrote nothing to "$out".')
            return out

        workers, level = min(os.cpu_count() or 1, _MOST_AT_ONCE), 0
        while merge.associative and len(files) > _FEWEST:
            size = min(_MOST, max(_FEWEST, math.ceil(len(files) / max(2, workers))))
            groups = [files[start : start + size] for start in range(0, len(files), size)]
            folders = [workspace.root / f"{level}.{number}" for number in range(len(groups))]
            with ThreadPoolExecutor(workers) as threads:
                files, level = list(threads.map(combine, folders, groups)), level + 1
        target.parent.mkdir(parents=True, exist_ok=True)
        os.rename(combine(workspace.root / "last", files), target)
