"""How steps depend on one another: their order, and what one inherits from another."""

import heapq
import re
from collections.abc import Mapping

from roost.spec.model import Step
from roost.spec.points.offers import prefixed
from roost.spec.source import Source


def linked(source: Source, steps: Mapping[str, Step]) -> dict[str, Step]:
    """The steps, each after those it waits for, with inputs that name generated files made into @STEP paths."""
    result: dict[str, Step] = {}
    generated: dict[str, dict[str, str]] = {}  # for each step, its parameters that are paths in another's results
    for step in _ordered(source, steps):
        makers = {axis.names[0]: axis.glob[1:].split("/")[0] for axis in step.axes if axis.glob and axis.glob[0] == "@"}
        for each in step.for_each:
            parent = steps[each.step]
            if not parent.stages:
                problem = f"{parent.name} has no tasks, and so no rows. Use after, or table with an @STEP path."
                raise source.step_error(step.name, "for_each", problem)
            if each.winners_only and not parent.best:
                problem = f'{parent.name} picks no winners. Give it best, or write "{parent.name}".'
                raise source.step_error(step.name, "for_each", problem)
            if len(step.for_each) > 1:
                makers |= {prefixed(parent.name, name): maker for name, maker in generated[parent.name].items()}
            makers |= generated[parent.name]
        generated[step.name] = makers
        result[step.name] = _with_generated_inputs(step, makers) if makers else step
    return result


def _with_generated_inputs(step: Step, makers: Mapping[str, str]) -> Step:
    inputs, reads = [], []
    for path in step.inputs:
        found = re.match(r"\$(?:(\w+)|\{(\w+)\})", path, re.ASCII)
        if found and (maker := makers.get(found[1] or found[2])):
            path = "@" + path
            reads.append(maker)
        inputs.append(path)
    return step._replace(
        inputs=tuple(inputs),
        reads=tuple(dict.fromkeys([*step.reads, *reads])),
        after=tuple(dict.fromkeys([*step.after, *reads])),
    )


def _ordered(source: Source, steps: Mapping[str, Step]) -> list[Step]:
    listed = list(steps.values())
    waits = {step.name: len(step.after) for step in listed}
    followers: dict[str, list[int]] = {name: [] for name in steps}
    for index, step in enumerate(listed):
        for name in step.after:
            followers[name].append(index)
    ready = [index for index, step in enumerate(listed) if not step.after]
    order = []
    while ready:
        order.append(listed[heapq.heappop(ready)])
        for index in followers[order[-1].name]:
            waits[listed[index].name] -= 1
            if not waits[listed[index].name]:
                heapq.heappush(ready, index)
    if len(order) < len(listed):
        chain = [next(name for name in steps if waits[name])]
        while chain[-1] not in chain[:-1]:
            chain.append(next(name for name in steps[chain[-1]].after if waits[name]))
        cycle = chain[chain.index(chain[-1]) :]
        step = steps[cycle[0]]
        key = "for_each" if cycle[1] in step.parents else () if cycle[1] in step.reads else "after"
        problem = f"steps wait for each other: {' -> '.join(cycle)}. Remove an after, for_each or @STEP path."
        raise source.step_error(step.name, key, problem)
    return order
