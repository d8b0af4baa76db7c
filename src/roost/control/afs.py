"""Results folders on AFS, which ignores modes and limits the size of a folder."""

import getpass
import subprocess
from pathlib import Path

from roost.errors import RoostError
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.store.outputs import folder_name

_SLOTS = 64_400  # in a folder, less a few for the step's tables


def prepare_afs(top: Run) -> None:
    """Call it before the run's secrets are written."""
    if top.context.on_pool:
        for run in top.with_nested():
            _make_private(run.layout.state)
    for run, step in top.all_steps():
        plan = run.ready_plans.get(step.name)
        if plan and step.outputs and not step.best and _slots_needed(plan, run.options.limit) > _SLOTS:
            problem = f"one folder on AFS can't hold those of {len(plan.points):,} tasks"
            raise run.spec.error(step, "outputs", f"{problem}. Split the step, or give --dir a folder elsewhere.")


def _make_private(folder: Path) -> None:
    """Folders that are made in it later inherit its access list."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    command = ["fs", "setacl", "-dir", str(folder), "-acl", getpass.getuser(), "all", "-clear"]
    try:
        subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip()
        raise RoostError(
            f"{folder} will hold the run's secrets, and `fs setacl` couldn't make it private on AFS ({cause}). "
            "Give --dir a folder that you administer."
        ) from None


def _slots_needed(plan: Plan, limit: int | None) -> int:
    """A name takes one slot for its first 15 bytes, and another for each 32 more."""
    return sum(1 + (len(folder_name(point, plan.labels).encode()) + 16) // 32 for point in plan.points[:limit])
