"""`roost lock`."""

from collections.abc import Iterator

from roost.plan.inputs.software import blaming, drop_unused, request_of
from roost.plan.run import Run
from roost.software.lock import Locked, LockFile, versions_in
from roost.software.request import Request
from roost.software.store import SoftwareStore


def lock_experiment(run: Run, update: bool, prefix: str = "") -> Iterator[str]:
    """Solve and build each request, and pull each image. Yields a line for each version that has changed."""
    spec, lock, kept = run.spec, LockFile(run.spec.lock), SoftwareStore()
    done: list[Request | str] = []
    for step in spec.steps.values():
        if step.experiment and not step.experiment.startswith("@"):
            yield from lock_experiment(run.nest(step), update, f"{prefix}{step.name}/")
        if step.container and "://" in step.container and step.container not in done:
            done.append(step.container)
            with blaming(spec, step, "container"):
                kept.pull(step.container, again=update)
        if not step.software:
            continue
        with blaming(spec, step, "software"):
            request = request_of(spec, step)
            old = lock.find(request)
            new = old if old and (request in done or not update) else kept.solve(request)
            kept.build(request, new)  # first, so that a lock that works isn't replaced by one that doesn't
            if new != old:
                lock.put(new)
            drop_unused(spec, lock)
        done.append(request)
        yield from (f"{prefix}{step.name}: {change}" for change in _changes(old, new))


def _changes(old: Locked | None, new: Locked) -> Iterator[str]:
    before, after = versions_in(old) if old else {}, versions_in(new)
    for name in sorted({*before, *after}):
        if before.get(name) != after.get(name):
            was = f"{before[name]} -> " if name in before else ""
            yield f"{name} {was}{after.get(name, 'removed')}"
