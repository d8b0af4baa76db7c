"""A runner as the scheduler knows it, and its share in each step."""

from enum import Enum

from roost.common.resources import Resources, tasks_fitting
from roost.scheduler.model import JobRequest
from roost.store.ledger import Ledger

_BRIEF = 0.1  # seconds a task


class RunnerState(Enum):
    ADOPTED = "adopted"  # a journal says that it holds tasks, and it has yet to speak to this steward
    WAVE = "wave"  # it carries one bunch, and speaks only when its job ends
    SERVING = "serving"
    CLOSING = "closing"  # it finishes the tasks under way, and starts no more
    STOPPED = "stopped"  # it left tasks unfinished, and what becomes of its job will say why
    GONE = "gone"


_NEXT_STATES = {
    RunnerState.ADOPTED: (RunnerState.WAVE, RunnerState.SERVING, RunnerState.GONE),
    RunnerState.WAVE: (RunnerState.STOPPED, RunnerState.GONE),
    RunnerState.SERVING: (RunnerState.CLOSING, RunnerState.STOPPED, RunnerState.GONE),
    RunnerState.CLOSING: (RunnerState.STOPPED, RunnerState.GONE),
    RunnerState.STOPPED: (RunnerState.GONE,),
    RunnerState.GONE: (),
}


class Runner:
    def __init__(self, id: str, state: RunnerState, now: float) -> None:
        self.id = id
        self.state = state
        self.host = self.job = ""
        self.request: JobRequest | None = None  # its job's, once the pool has told
        self.allocation = Resources(0)
        self.shares: dict[str, Share] = {}  # by step
        self.heard_at = self.started_at = now
        self.has_had_tasks = False
        self.idle_since: float | None = None
        self.is_exclusive = False  # it holds tasks that must have it to themselves

    def become(self, state: RunnerState) -> None:
        assert state is self.state or state in _NEXT_STATES[self.state], f"{self.id}: from {self.state} to {state}"
        self.state = state

    @property
    def is_serving(self) -> bool:
        return self.state is RunnerState.SERVING

    @property
    def is_local(self) -> bool:
        return self.request is not None and self.request.profile.is_local

    def is_busy(self) -> bool:
        return any(share.held for share in self.shares.values())

    def free(self) -> Resources:
        """What is left when the tasks that it holds are running. An amount may be negative."""
        free = self.allocation
        for share in self.shares.values():
            if tasks := share.unfinished:
                free = free.less(share.need, min(tasks, share.capacity))
        return free


class Share:
    """One step on one runner."""

    def __init__(self, runner: Runner, ledger: Ledger, upstream: frozenset[str], now: float) -> None:
        self.runner = runner
        self._ledger = ledger
        self.opened_at = now
        self.need = Resources(0)  # of one task
        self.upstream = upstream  # the steps that give way to it
        self.capacity = 0  # tasks at once with the runner to itself; 0 until the runner's size is known
        self.was_opened = False  # by this scheduler; an earlier one may have died before it could
        self.is_ready = False  # the runner has the step's inputs, and has run `setup`
        self.is_hurried = False
        self.taking_back_for = ""  # the reason, while a TakeBack awaits its answer
        self.running: dict[int, float] = {}  # when each attempt under way began
        self.saved_at: dict[int, float] = {}  # when each attempt last saved a checkpoint
        self.pace: float | None = None  # seconds a task
        self.finished = 0
        self.finished_at = 0.0

    @property
    def held(self) -> dict[int, int]:
        """Each attempt's task."""
        return self._ledger.held.get(self.runner.id) or {}

    @property
    def unfinished(self) -> int:
        """How many of those need a slot. The others have ended, and their outputs are being sent."""
        held, ended = self.held, self._ledger.on_their_way
        return len(held) - sum(task in ended for task in held.values()) if ended else len(held)

    @property
    def slots(self) -> int:
        """How many of its tasks can run beside those of the runner's other steps."""
        shares = self.runner.shares.items()
        others = [
            each for name, each in shares if each.running and each is not self and not self._takes_turns(name, each)
        ]
        if not (others and self.capacity):
            return self.capacity
        room = self.runner.allocation
        for other in others:
            room = room.less(other.need, min(len(other.running), len(other.held)))
        return min(self.capacity, max(len(self.running), tasks_fitting(self.need, room)))

    def _takes_turns(self, name: str, other: "Share") -> bool:
        """Whether the other is in the same stream, with tasks so short that it holds no slot for long."""
        is_related = name in self.upstream or any(self.runner.shares.get(each) is self for each in other.upstream)
        return is_related and other.pace is not None and other.pace < _BRIEF

    def spare(self) -> int:
        """Tasks that it holds and has no slot for."""
        if self.runner.state is RunnerState.WAVE or not self.capacity:
            return 0
        return max(0, self.unfinished - self.slots)

    def active(self) -> int:
        """Tasks that it holds and has a slot for."""
        return min(self.unfinished, self.slots)

    def note_finished(self, tasks: int, seconds: float, now: float) -> None:
        mean = max(seconds / tasks, 1e-5)
        weight = max(0.3, tasks / (tasks + self.capacity * 2))
        self.pace = mean if self.pace is None else self.pace + weight * (mean - self.pace)
        self.finished += tasks
        self.finished_at = now
