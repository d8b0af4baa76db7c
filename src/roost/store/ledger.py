"""What a step's journal says, as a pure fold over its records.

A task is an index into the current plan. Results are kept by point, so that they outlast a change of plan. Those
that a new plan has no use for go to the archive. The tasks of a `for_each` step join it in any order, so each
also has a place: hexadecimal digits, as many for every task of the step, that sort as the sweep does.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from sys import intern

from roost.store import records
from roost.store.records import Extra, Notes, Record, Result, RetryState, Try

_LITTLE_PAST = 5_000  # too little to be worth compacting a journal for
_RECORD_WEIGHT = 4  # a record takes as long to replay as so many results
_ATTEMPT_BITS = 32  # of an attempt's number, below its steward's epoch


def epoch_of(attempt: int) -> int:
    return attempt >> _ATTEMPT_BITS


def place_text(number: int) -> str:
    return f"{number:06x}"  # enough for the most points that a step may have


class Ledger:
    def __init__(self) -> None:
        self.session = ""
        self.epoch = 0  # stewards started so far
        self.old_epoch = 0  # the last that wrote format 1
        self.names: list[str] = []
        self.labels: list[str] = []  # the names that tell tasks apart
        self.points: list[str] = []
        self.signatures: list[str] = []
        self.places: list[str] = []  # empty if the tasks are in sweep order by nature
        self.just_finished: list[int] | None = None  # if somebody makes it a list, tasks are added as results come
        self.round_starts: list[int] = []
        self.excluded: dict[int, list[str]] = {}  # by round: the proposed points that only_if left out
        self.definitions: dict[str, dict[str, str]] = {}
        self.results: dict[str, Result] = {}
        self.failed: dict[str, None] = {}  # the points whose result is a failure
        self.tried: dict[str, Try] = {}  # by point, under this plan; a success may have followed
        self.held: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by runner: each attempt's task
        self.on_their_way: dict[int, Result] = {}  # by task: successes of held attempts, with all files as held ones
        self.retries: dict[int, RetryState] = {}
        self.next_attempt = 1
        self.first_attempt = 1  # of this session
        self.notes: Notes = {}
        self.planned_in = 0  # an epoch
        self.revision = 0  # changes whenever the rows may have
        self.weight = 0  # of all that has been applied, in points and results

    def result(self, task: int) -> Result | None:
        result = self.results.get(self.points[task])
        return result if result and result.signature == self.signatures[task] else None

    def place(self, task: int) -> str:
        return self.places[task] if self.places else place_text(task)

    def position(self, task: int) -> int:
        """Its place as a number, which settles ties."""
        return int(self.places[task], 16) if self.places else task

    def sweep_order(self) -> Sequence[int]:
        tasks = range(len(self.points))
        return sorted(tasks, key=self.places.__getitem__) if self.places else tasks

    def outcomes(self) -> Iterator[tuple[int, Result | None]]:
        """Every planned task with its result, in sweep order."""
        results, points, signatures = self.results, self.points, self.signatures
        for task in self.sweep_order():
            result = results.get(points[task])
            yield task, result if result and result.signature == signatures[task] else None

    def successes(self) -> Iterator[tuple[int, Result]]:
        if self.results:
            for task, result in self.outcomes():
                if result and not (result.extra and result.error):
                    yield task, result

    def failures(self) -> Iterator[tuple[int, Result]]:
        if self.failed:
            for task, result in self.outcomes():
                if result and result.extra and result.error:
                    yield task, result

    def pending(self) -> list[int]:
        if not self.results:
            return list(self.sweep_order())
        return [task for task, result in self.outcomes() if result is None]

    def held_tasks(self) -> set[int]:
        return {task for attempts in self.held.values() for task in attempts.values()}

    def unsuccessful(self) -> dict[str, Try]:
        """The points whose last attempt under this plan has failed, was cut short or is under way."""
        tried = {point: each for point, each in self.tried.items() if not self._succeeded_after(point, each.attempt)}
        for attempts in self.held.values():
            for attempt, task in attempts.items():
                tried[self.points[task]] = Try(self.signatures[task], attempt, False)
        for point in self.failed:
            tried[point] = self._failed_try(point)
        return tried

    def _succeeded_after(self, point: str, attempt: int) -> bool:
        result = self.results.get(point)
        return result is not None and result.attempt > attempt

    def _failed_try(self, point: str) -> Try:
        result = self.results[point]
        earlier = self.tried[point].attempt if point in self.tried else 0
        return Try(result.signature, result.attempt or earlier, True)

    def is_mostly_past(self) -> bool:
        return self.weight > 1.7 * (len(self.points) + len(self.results)) + _LITTLE_PAST

    def round_of(self, task: int) -> int:
        return bisect_right(self.round_starts, task) - 1

    def apply(self, record: Record) -> None:
        self.weight += _RECORD_WEIGHT
        getattr(self, f"_on_{record['is']}")(record)

    def _on_start(self, record: records.StartRecord) -> None:
        self.epoch = record["epoch"]
        if record["format"] == 1:
            self.old_epoch = self.epoch
        self.next_attempt = (self.epoch << _ATTEMPT_BITS) + 1  # clear of any that a lost end of the journal gave out
        if record["session"] != self.session:
            self.session, self.first_attempt = record["session"], self.next_attempt
            self._start_afresh()

    def _on_plan(self, record: records.PlanRecord) -> None:
        self._start_afresh()
        self.points, self.signatures, self.places, self.planned_in = [], [], [], record["epoch"]
        self._extend(record)
        self.round_starts = list(record["round_starts"])
        self.excluded, self.tried = dict(record.get("excluded", ())), {}
        self.definitions[record["digest"]] = record["definition"]
        self.notes.update(record.get("notes", {}))

    def _on_round(self, record: records.RoundRecord) -> None:
        if record["plan"] == self.plan_mark():
            if "places" not in record:
                self.round_starts.append(len(self.points))
            self._extend(record)

    def _on_exclude(self, record: records.ExcludeRecord) -> None:
        self.excluded[record["round"]] = record["points"]

    def _extend(self, record: records.PlanRecord | records.RoundRecord) -> None:
        signatures = record["signatures"]
        self.names, self.labels = list(record["names"]), list(record["labels"])
        self.points += record["points"]
        self.places += record.get("places", ())
        self.weight += len(record["points"])
        self.signatures += [signatures] * len(record["points"]) if isinstance(signatures, str) else signatures
        self.revision += 1

    def _start_afresh(self) -> None:
        """Attempts under way are void, and failed tasks get another chance."""
        self.tried = self.unsuccessful()
        self.held.clear()
        self.on_their_way.clear()
        self.retries.clear()
        self._on_forget({"is": "forget", "points": list(self.failed)})

    def _on_assign(self, record: records.AssignRecord) -> None:
        self.next_attempt = record["first"] + len(record["tasks"])
        # A plan's own record may have been damaged: its attempts must not be taken for another plan's.
        if record["plan"] == self.plan_mark():
            self.held[record["runner"]].update(
                zip(range(record["first"], self.next_attempt), record["tasks"], strict=True)
            )

    def plan_mark(self) -> list[int]:
        return [self.planned_in, len(self.points)]

    def _on_results(self, record: records.ResultsRecord) -> None:
        held, host, skew = self.held[record["runner"]], record["host"], record["skew"]
        if self.just_finished is not None:
            self.just_finished += [held[row[0]] for row in record["rows"] if row[0] in held]
        if self.on_their_way:
            for row in record["rows"]:
                self.on_their_way.pop(held.get(row[0], -1), None)
        results, points, signatures, new = self.results, self.points, self.signatures, tuple.__new__
        # Where there are millions of tasks, many are alike in these, and can share one object for each.
        peaks: dict[int, int] = {}
        times: dict[float, float] = {}
        for attempt, started, micros, peak, columns, out, err, extra, log_at in record["rows"]:
            task = held.pop(attempt, None)
            if task is not None:
                if extra and "recovered" in extra:
                    extra = {**extra, "limits": self.notes.get("limits")}
                start, seconds, size = started / 1e3 + skew, micros / 1e6, peaks.setdefault(peak, peak << 10)
                start, seconds = times.setdefault(start, start), times.setdefault(seconds, seconds)
                fields = (signatures[task], host, attempt, start, seconds, size, columns, log_at, out, err, extra)
                results[points[task]] = new(Result, fields)
                if extra and "error" in extra:
                    self.failed[points[task]] = None
                elif self.failed:
                    self.failed.pop(points[task], None)
        self._tidy(record["runner"])
        self.weight += len(record["rows"])
        self.revision += 1

    def _on_made(self, record: records.MadeRecord) -> None:
        held = self.held.get(record["runner"], {})
        for attempt, columns, files in record["attempts"]:
            if (task := held.get(attempt)) is not None:
                extra: Extra = {"intermediates": files}
                self.on_their_way[task] = Result(self.signatures[task], "", attempt, 0, 0, 0, columns, 0, 0, 0, extra)
                if self.just_finished is not None:
                    self.just_finished.append(task)

    def _on_release(self, record: records.ReleaseRecord) -> None:
        """Attempts end without a result."""
        held = self.held[record["runner"]]
        for attempt in record["attempts"]:
            task = held.pop(attempt, None)
            if task is None:
                continue
            self.on_their_way.pop(task, None)
            self.tried[self.points[task]] = Try(self.signatures[task], attempt, False)
            if "setbacks" in record:
                fields = (tuple(field) if isinstance(field, list) else field for field in record["setbacks"])
                self.retries[task] = RetryState(*fields)  # type: ignore[arg-type]
        self._tidy(record["runner"])

    def _tidy(self, runner: str) -> None:
        if not self.held[runner]:
            del self.held[runner]

    def _on_fail(self, record: records.FailRecord) -> None:
        """Tasks fail without a word from a runner."""
        if "attempts" in record:
            self._on_release({"is": "release", "runner": record["runner"], "attempts": record["attempts"]})
        if record["plan"] != self.plan_mark():
            return
        extra: Extra = {"error": record["error"]}
        for task in record["tasks"]:
            self.results[self.points[task]] = Result(self.signatures[task], "", 0, 0, 0, 0, "", 0, 0, 0, extra)
            self.failed[self.points[task]] = None
        self.revision += 1

    def _on_forget(self, record: records.ForgetRecord) -> None:
        for point in record["points"]:
            if point in self.failed:
                self.tried[point] = self._failed_try(point)
                del self.failed[point]
            if self.results.pop(point, None):
                self.revision += 1

    def _on_amend(self, record: records.AmendRecord) -> None:
        """Outputs have moved or gone."""
        for point, changes in record["changes"].items():
            if result := self.results.get(point):
                self.results[point] = result.amended(changes)

    def _on_accept(self, record: records.AcceptRecord) -> None:
        for point, signature in zip(self.points, self.signatures, strict=True):
            if (result := self.results.get(point)) and not result.error:
                self.results[point] = result._replace(signature=signature)
        self.revision += 1

    def _on_carry(self, record: records.CarryRecord) -> None:
        for point, (signature, host, *fields) in record["results"].items():
            self.results[point] = tuple.__new__(Result, (intern(signature), intern(host), *fields))
            self.failed.pop(point, None)
        self.revision += 1
        self.weight += len(record["results"])

    def _on_summary(self, record: records.SummaryRecord) -> None:
        self.definitions, self.notes, self.revision = record["definitions"], record["notes"], record["revision"]
        self.tried = {point: Try._make(fields) for point, fields in record.get("tried", {}).items()}
        self.old_epoch = record.get("old_epoch", self.old_epoch)

    def _on_note(self, record: records.NoteRecord) -> None:
        self.notes.update(record["notes"])
