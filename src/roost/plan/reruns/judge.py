"""Whether one task has a result that stands, and if not, why."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

from roost.common.hosts import aliases, this_host
from roost.humanize import listed
from roost.plan.definition import limits_of
from roost.plan.inputs.mentions import mentions_roost_cp
from roost.plan.plan import Plan
from roost.plan.reruns.conditions import AFTER, ON
from roost.plan.run import Run
from roost.store.archive import Archive, Past, untyped
from roost.store.integrity import Integrity, integrity_of
from roost.store.ledger import Ledger, epoch_of
from roost.store.outputs import Outputs, folder_name
from roost.store.records import Result, Try
from roost.store.remakes import Remake, read_remakes
from roost.store.signatures import parsed

NEW = "new"
FAILED = "failed last time"
RERUN = "--rerun asks for it"
ALTERED = "outputs missing or altered"
DROPPED = "outputs that best dropped are wanted"
WANTED_AGAIN = "its intermediates are wanted again"
RECOVERED = "a handler recovered it under other limits"
OVERRUN = "it has run differently since, and may work by its effects"


class Judge:
    """It changes nothing on disk. A task's verdict is the result that it is to have, or the reason why it must run."""

    def __init__(
        self, run: Run, plan: Plan, ledger: Ledger, archive: Archive, accept: bool = False, is_adopted: bool = False
    ) -> None:
        self.run = run
        self.plan = plan
        self.ledger = ledger
        self.archive = archive
        self.accept = accept
        self._is_adopted = is_adopted  # if so, the ledger has this very plan
        self.outputs = Outputs(run.layout.step(plan.step.name))
        self.unstamped: set[int] = set()  # tasks whose outputs had to be hashed
        self._limits = limits_of(plan.step)
        self._is_shell = not any(stage.call for stage in plan.step.stages)
        self.is_upgrade = bool(ledger.old_epoch) and "upgraded" not in ledger.notes
        self._parsed = lru_cache(1024)(parsed)
        self._changed_parts: dict[str, list[str]] = {plan.digest: []}  # since each earlier definition

    def verdict(self, task: int) -> Result | str:
        """A result that stands just as it is comes back as the ledger's own object."""
        point, signature = self.plan.points[task], self.plan.signatures[task]
        current = self.ledger.results.get(point)
        reason = None
        if current and current.signature == signature:
            if current.error:
                return current  # a new session has forgotten its failures
            verdict = self._examine(task, current, owner=point)
            if not isinstance(verdict, str):
                return verdict
            reason = verdict
        past = self._past_of(point, signature)
        successes = [each for each in past if each.result and (each.point == point or self._is_shell)]
        successes.sort(key=lambda each: each.last_attempt, reverse=True)
        for candidate in self._candidates(task, successes):
            verdict = self._examine(task, self._revived(candidate, past), self._owner(candidate))
            if not isinstance(verdict, str):
                return verdict
            reason = reason or verdict
        tried = self.ledger.tried.get(point)
        if tried and tried.has_failed and reason != OVERRUN:
            return FAILED
        if reason:
            return reason
        return self._change(successes[0].signature, signature) if successes else NEW

    def knows_nothing_of(self, tasks: range) -> bool:
        """Whether every one of them is sure to be new."""
        ledger = self.ledger
        if self.archive.exists:
            return False
        if not self._is_adopted:  # a point that the plan lacks may have the same texts as one of these
            return not (ledger.results or ledger.tried)
        points = self.plan.points[tasks.start : tasks.stop]
        return ledger.results.keys().isdisjoint(points) and ledger.tried.keys().isdisjoint(points)

    def _past_of(self, point: str, signature: str) -> list[Past]:
        """What the archive and the ledger know of points with these texts, as far as it bears on this signature."""
        past, points = self.archive.past_of(point, signature), {point}
        if self._unplanned:
            points.update(self._unplanned.get(untyped(point), ()))
        for each in points:
            if (result := self.ledger.results.get(each)) and not result.error:
                past.append(Past(each, result.signature, result.attempt, result))
            if tried := self._unsuccessful.get(each):
                past.append(Past(each, tried.signature, tried.attempt, None))
        return past

    def _candidates(self, task: int, successes: list[Past]) -> Iterator[Past]:
        """The successes that could serve, the most fitting first."""
        point, signature = self.plan.points[task], self.plan.signatures[task]
        fitting = [each for each in successes if self._fits(task, each)]
        for each in sorted(fitting, key=lambda each: each.signature != signature):
            if each.result is not self.ledger.results.get(point) or each.signature != signature:
                yield each
        if self.accept:
            for each in successes:
                if each.result is self.ledger.results.get(each.point) and each.point in self._valid_before:
                    yield each

    def _fits(self, task: int, past: Past) -> bool:
        if past.signature == self.plan.signatures[task]:
            return True
        then, now = self._parsed(past.signature), self._parsed(self.plan.signatures[task])
        if then.digests != now.digests:
            return False
        assert past.result
        return all(each in then.conditions or self._meets(task, past.result, each) for each in now.conditions)

    def _meets(self, task: int, result: Result, condition: str) -> bool:
        """Whether a result meets a condition that it wasn't made under."""
        if condition.startswith(AFTER):
            # With no digest, that step has no success newer than format 1, which didn't record what it ran after.
            return condition.endswith("=") and f"|{condition}" not in result.signature
        if condition in (f"{ON}submit", f"{ON}localhost"):
            # Format 1 didn't record `on`, and the submit side may go by several names.
            return result.host == this_host() or self.is_upgrade
        return not self.plan.homes[task].isdisjoint(aliases(result.host))

    def _owner(self, past: Past) -> str | None:
        """The point under which the ledger has the same attempt, and so its outputs."""
        assert past.result
        current = self.ledger.results.get(past.point)
        return past.point if current and current.attempt == past.result.attempt else None

    def _revived(self, candidate: Past, past: list[Past]) -> Result:
        result = candidate.result
        assert result
        if self._owner(candidate) is not None:
            result = self.ledger.results[candidate.point]  # it knows best what has become of the outputs
        others = [each for each in past if each.signature != candidate.signature or each.point != candidate.point]
        if any(each.last_attempt > result.attempt for each in others):
            result = result.amended({"overrun": True})
        return result

    def _examine(self, task: int, result: Result, owner: str | None) -> Result | str:
        signature = self.plan.signatures[task]
        if result.signature != signature:
            result = result._replace(signature=signature)
        if not result.extra:
            return result
        if result.get("recovered") and result.get("limits") != self._limits:
            if not self.accept:
                return RECOVERED
            result = result.amended({"limits": self._limits})
        remake = self._remakes.get(self.plan.points[task]) if result.get("intermediates") else None
        if remake and result.attempt <= remake.attempt:
            return WANTED_AGAIN
        if result.get("overrun") and self._has_effects(result):
            return OVERRUN
        if result.get("dropped"):
            return result if self.plan.step.best else DROPPED
        return self._examine_outputs(task, result, owner) if result.get("outputs") else result

    def _examine_outputs(self, task: int, result: Result, owner: str | None) -> Result | str:
        point, outputs = self.plan.points[task], result.outputs
        integrity = Integrity.MISSING
        if owner is not None:
            integrity = integrity_of(self.outputs.place_of(owner, result), outputs)
        is_in_place = integrity != Integrity.MISSING
        if not is_in_place:
            integrity = integrity_of(self.outputs.retired_place(point, result.attempt), outputs)
        if integrity >= Integrity.MISSING:
            if not self.plan.step.best:
                return ALTERED
            return result.amended({"outputs": None, "dropped": True, "retired": False})  # it runs again if it wins
        if integrity == Integrity.UNSTAMPED:
            self.unstamped.add(task)
        folder = folder_name(point, self.plan.labels)
        if is_in_place and folder == result.get("folder") and not result.get("retired"):
            return result
        return result.amended({"folder": folder, "retired": False})

    def _has_effects(self, result: Result) -> bool:
        """Whether what the task does elsewhere may be what it is for."""
        gives_nothing = not (result.columns or result.get("intermediates") or self.plan.step.outputs)
        if gives_nothing or result.get("copied") or self.run.is_awaited(self.plan.step):
            return True
        is_format_1 = epoch_of(result.attempt) <= self.ledger.old_epoch
        return is_format_1 and self._mentions_roost_cp

    def _change(self, before: str, now: str) -> str:
        old, new = self._parsed(before), self._parsed(now)
        changed = set(self._parts_changed_since(old.definition))
        if old.own_inputs != new.own_inputs:
            changed.add("their own inputs")
        if old.dataset_files != new.dataset_files:
            changed.add("their dataset files")
        for condition in set(new.conditions).difference(old.conditions):
            name = condition.partition("=")[0].removeprefix(AFTER).rpartition("/")[2]
            changed.add("on" if condition.startswith(ON) else f"the results of {name}")
        return f"{listed(changed)} changed"

    def _parts_changed_since(self, digest: str) -> list[str]:
        if digest not in self._changed_parts:
            old, new = self.ledger.definitions.get(digest) or self.archive.definition(digest), self.plan.definition
            self._changed_parts[digest] = [part for part in {*old, *new} if old.get(part) != new.get(part)]
        return self._changed_parts[digest]

    @cached_property
    def _unplanned(self) -> dict[str, list[str]]:
        """The ledger's points that the plan lacks, by their texts."""
        by_texts: dict[str, list[str]] = {}
        if self._is_adopted:
            return by_texts
        for point in {*self.ledger.results, *self._unsuccessful}.difference(self.plan.points):
            by_texts.setdefault(untyped(point), []).append(point)
        return by_texts

    @cached_property
    def _remakes(self) -> dict[str, Remake]:
        return read_remakes(self.run.layout.step(self.plan.step.name), self.run.id)

    @cached_property
    def _unsuccessful(self) -> dict[str, Try]:
        return self.ledger.unsuccessful()

    @cached_property
    def _valid_before(self) -> set[str]:
        return {self.ledger.points[task] for task, _ in self.ledger.successes()}

    @cached_property
    def _mentions_roost_cp(self) -> bool:
        return mentions_roost_cp(self.run.spec, self.plan.step, self.plan.inputs)
