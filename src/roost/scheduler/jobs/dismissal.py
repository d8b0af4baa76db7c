"""When an idle runner goes. It may stay for later tasks, for runners that fetch from it, or for its held files."""

from roost.humanize import size
from roost.scheduler.held.reading import LINK_RATE
from roost.scheduler.hosts.sizing import may_serve
from roost.scheduler.jobs.fleet import Fleet
from roost.scheduler.model import HOME, JobRequest, Profile
from roost.scheduler.placing.pacing import sits_out_until
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, RunnerState
from roost.scheduler.state.step import StepTasks

LINGER = 2.0  # before an idle runner or a needless job goes
_WAIT_FOR_STEP = 30.0  # about what another negotiation would cost
_WAIT_FOR_ROUND = 900.0
_SERVES_FOR = 30.0  # while other runners may be fetching inputs from it
_HOLDS_FOR = 60.0  # files that it alone has, besides a few times what it would take to move them


class Dismissal:
    def __init__(self, context: Context, steps: dict[str, StepTasks], fleet: Fleet) -> None:
        self._context = context
        self._steps = steps
        self._fleet = fleet
        self.expected: frozenset[Profile] = frozenset()
        self._has_stragglers = False  # so what comes after them is probably far off

    def wait_for_later_tasks(self, request: JobRequest) -> float:
        """For how many seconds a job that no task needs is kept."""
        served = [step for step in self._steps.values() if may_serve(request.profile, step.profile)]
        with_rounds = [step for step in served if step.policy.has_rounds]
        if any(step.is_settled for step in with_rounds):
            return _WAIT_FOR_ROUND
        is_expected = with_rounds or any(may_serve(request.profile, profile) for profile in self.expected)
        return _WAIT_FOR_STEP if is_expected and not self._has_stragglers else LINGER

    def dismiss_idle_runners(self) -> None:
        now, steps = self._context.now, self._steps.values()
        self._has_stragglers = any(step.overdue() > _WAIT_FOR_STEP for step in steps)
        waiting_locally = {step.profile.is_local for step in steps if step.backlog.size}
        relaying = [share for step in steps if step.policy.relays for share in step.shares.values()]
        is_relaying = any(share.runner.is_serving and not share.is_ready for share in relaying)
        readers = [step for step in steps if step.reading.wanted and (step.backlog.size or step.reading.parked)]
        for runner in list(self._fleet.runners.values()):
            if runner.state not in (RunnerState.SERVING, RunnerState.CLOSING) or runner.is_busy():
                runner.idle_since = None
                continue
            if runner.idle_since is None:
                runner.idle_since = now
            tasks_wait = runner.is_local in waiting_locally
            may_read = any(step.may_use(runner) for step in readers)
            if now >= self._dismissal_time(runner, runner.idle_since, tasks_wait, is_relaying or may_read):
                if self._is_kept_for_files(runner, runner.idle_since):
                    continue
                self._note_refused_memory(runner)
                self._fleet.dismiss(
                    runner, "it could run none of the waiting tasks" if tasks_wait else "it had nothing to do"
                )

    def _dismissal_time(self, runner: Runner, idle_since: float, tasks_wait: bool, is_relaying: bool) -> float:
        """While tasks wait that an idle runner can't take, their own jobs may need its cores."""
        # A local one takes a while to leave, which the run would otherwise wait for at its end.
        if not runner.is_serving or (runner.is_local and not (self._steps or self.expected)):
            return idle_since
        patience = _SERVES_FOR if is_relaying else LINGER
        if tasks_wait:  # one that sits out the last tasks may yet be needed
            in_time = [share for name, share in runner.shares.items() if self._steps[name].most_held(runner)]
            return max([idle_since, *map(sits_out_until, in_time)]) + patience
        if runner.request and not self._context.hosts.is_draining(runner.host):
            patience = max(patience, self.wait_for_later_tasks(runner.request))
        return idle_since + patience

    def _note_refused_memory(self, runner: Runner) -> None:
        """A site may overrule requests, and asking again would then go on for ever."""
        if runner.request and runner.request.memory > runner.allocation.memory:
            cause = f"it was given less than the {size(runner.request.memory)} that it asked for"
            self._fleet.count_fruitless(runner.request, None, cause)

    def _is_kept_for_files(self, runner: Runner, idle_since: float) -> bool:
        """Whether it alone has files that are wanted. If it should go all the same, this starts to move them."""
        context, holdings = self._context, self._context.holdings
        if not any(holdings.only_on(runner.id)):
            return False
        cores_are_wanted = any(
            step.backlog.size and step.profile.is_local == runner.is_local and not step.may_use(runner)
            for step in self._steps.values()
        )
        held = holdings.holders[runner.id].bytes
        has_waited = context.now > idle_since + _HOLDS_FOR + 4 * held / LINK_RATE and not runner.is_local
        if cores_are_wanted or has_waited or not runner.is_serving or context.hosts.is_draining(runner.host):
            holdings.hand_on(runner.id, self._heir_of(runner, held))
        return True

    def _heir_of(self, runner: Runner, held: int) -> str:
        """A busy runner with room for so many bytes, on the same host if there is one."""
        context, holdings = self._context, self._context.holdings

        def will_do(other: Runner) -> bool:
            holder = holdings.holders[other.id]
            has_room = holder.bytes + held < holder.disk / 2
            stays = other.is_serving and other.is_busy() and not context.hosts.is_draining(other.host)
            return stays and has_room and not holder.awaited and holdings.reaches(other.id, runner.id, context.now)

        heirs = filter(will_do, self._fleet.runners.values())
        heir = min(heirs, key=lambda other: other.host != runner.host, default=None)
        return heir.id if heir else HOME
