"""Feeds the scheduler events, as its steward would, and keeps the actions that come back."""

from roost.common.resources import Resources
from roost.protocol.reports import Report, StepReport
from roost.scheduler import events
from roost.scheduler.actions import (
    Dismiss,
    ListHosts,
    Remove,
    Submit,
)
from roost.scheduler.model import JobNews, JobState, Machine, Policy, PoolSnapshot, Profile, Slot
from roost.scheduler.scheduler import Scheduler
from roost.store.journal import start_record
from roost.store.ledger import Ledger

GB = 1 << 30


def profile(kind="usual", cpus=1, gpus=0, memory=0, width=0):
    return Profile(kind, Resources(cpus, gpus, memory), width)


class Places:
    def __init__(self, homes, large_inputs, held):
        self._homes, self._large_inputs, self._held = homes, large_inputs, held
        self.uniform = not (homes or large_inputs or held)

    def homes(self, task):
        return frozenset(self._homes[task]) if self._homes else None

    def is_early(self, task):
        return task in self.early

    def held_files(self, task):
        return self._held[task] if self._held else ()

    def need(self, task):
        return self.needs[task]

    def large_input(self, task):
        return self._large_inputs[task] if self._large_inputs else ""

    def has_urls(self, task):
        return False

    def file_names(self, task):
        return []


class Rig:
    """Hosts are given with their cores. A runner is named after its host, and a step is "s", unless named otherwise."""

    def __init__(self, **hosts):
        self.hosts, self.now, self.actions, self.queue, self.runners, self.jobs = hosts, 0.0, [], {}, {}, 0
        self.steps, self.requests_by_job, self.epoch = {}, {}, 1
        self.memory = 8 * GB  # of each host
        self.scheduler = Scheduler(self.now, 45, self.epoch)

    @property
    def ledger(self):
        return self.steps["s"].ledger

    def open(
        self, tasks, step="s", homes=(), large_inputs=(), held=(), kind="usual", cpus=1, gpus=0, memory=0, **policy
    ):
        ledger = Ledger()
        ledger.apply(start_record(1, "session"))
        plan = {"names": ["i"], "labels": ["i"], "points": [f"i=i{i}" for i in range(tasks)], "signatures": "x"}
        ledger.apply({"is": "plan", "epoch": 1, "round_starts": [0], "digest": "x", "definition": {}, **plan})
        places = Places(homes, large_inputs, held)
        places.needs = policy.pop("needs", ())
        places.early = set(policy.pop("early", ()))
        policy = Policy(profile(kind, cpus, gpus, memory, policy.pop("width", 0)), **policy)
        self.steps[step] = events.StepOpened(step, ledger, policy, places)
        self.tell(self.steps[step])
        self.tell(events.TasksAdded(step, range(tasks)))
        self.wait(0.6)

    def close(self, step="s"):
        del self.steps[step]
        self.tell(events.StepClosed(step))

    def expect(self, *profiles):
        self.tell(events.StepsExpected(frozenset(profiles)))

    def take_over(self):
        """A new steward starts from the journals and the queue."""
        self.epoch += 1
        self.scheduler = Scheduler(self.now, 45, self.epoch, takes_over=True)
        for opened in self.steps.values():
            opened.ledger.apply(start_record(self.epoch, "session"))
            held = opened.ledger.held_tasks()
            self.tell(opened)
            self.tell(events.TasksAdded(opened.step, [task for task in opened.ledger.pending() if task not in held]))
        running = [(job, host) for job, host, _ in self.runners.values()]
        self.tell(
            events.JobsChanged(
                [JobNews(job, JobState.RUNNING, host, request=self.requests_by_job[job]) for job, host in running]
            )
        )
        self.wait(0.6)

    def wait(self, seconds, silent=()):
        """Runners that aren't `silent` keep reporting."""
        until = self.now + seconds
        while self.now < until:
            self.now = min(until, self.now + 1)
            self.tell(events.TimePassed(self.now))
            for runner in [each for each in self.runners if each not in silent and seconds > 1]:
                self._report(runner, {}, {})
            self.decide()

    def decide(self):
        if any(isinstance(action, ListHosts) for action in self.tell(events.DecisionDue())):
            self.tell(events.DecisionDue())

    def tell(self, event):
        actions = self.scheduler.handle(event)
        self.actions += actions
        for action in actions:
            assert action.reason, "every action says why"
            if isinstance(action, Submit):
                jobs = [f"{self.jobs + number}.0" for number in range(action.jobs)]
                self.jobs += action.jobs
                for table in (self.queue, self.requests_by_job):
                    table.update(dict.fromkeys(jobs, action.request))
                self.tell(events.JobsSubmitted(action, jobs))
            elif isinstance(action, ListHosts):
                slots = {
                    host: Slot(Resources(cores, 2, self.memory, 99 * GB), Resources(0))
                    for host, cores in self.hosts.items()
                }
                if action.profile.is_local:  # all of this machine is always free
                    slots = {host: slot._replace(free=slot.total) for host, slot in slots.items()}
                self.tell(
                    events.HostsListed(action.profile, PoolSnapshot({host: Machine([slots[host]]) for host in slots}))
                )
            elif isinstance(action, Remove):
                self.queue.pop(action.job, None)
            elif isinstance(action, Dismiss):
                self.runners.pop(action.runner, None)
        return actions

    def join(self, host, name=None, memory=4 * GB, **fields):
        """The oldest queued job that may run on the host starts there."""
        job = next(job for job, asked in self.queue.items() if asked.host in (None, host) and host not in asked.avoid)
        gpus = self.queue.pop(job).profile.need.gpus
        self.runners[name or host] = (job, host, Resources(self.hosts[host], gpus, memory, 9 * GB))
        self.report(name or host, **fields)
        self.report(name or host)  # it is ready
        return job

    def report(self, runner, step="s", **fields):
        """`fields` are those of the report, or of its part for the step."""
        own = {name: fields.pop(name) for name in list(fields) if name in StepReport._fields}
        self._report(runner, {step: own} if own else {}, fields)
        self.decide()

    def _report(self, runner, parts, fields):
        job, host, allocation = self.runners[runner]
        holding = [step for step in self.steps if self.attempts(runner, step)]
        width = max(1, allocation.cpus // max(1, len(holding)))
        usual = {step: {"running": [(each, 0) for each in self.attempts(runner, step)[:width]]} for step in holding}
        steps = [StepReport(step, **usual.get(step, {}) | parts.get(step, {})) for step in {**usual, **parts}]
        self.tell(events.RunnerReported(runner, Report("session", job, host, allocation, 0, 0, steps, **fields)))

    def finish(self, runner, count=None, seconds=0.1, error=None, step="s", **fields):
        """Its oldest attempts end."""
        extra = error and {"error": {"kind": error, "message": error, "exit_code": 1, "stage": "1"}}
        rows = [[each, 0, int(seconds * 1e6), 0, "", 0, 0, extra, 0] for each in self.attempts(runner, step)[:count]]
        self.report(runner, step, rows=rows, running=(), **fields)

    def give_back(self, runner, count):
        self.report(runner, returned=self.attempts(runner)[-count:])

    def answer_roll_call(self, runner, holding):
        self.report(runner, holding=holding, roll_call=self.epoch)

    def job_ends(self, runner, held=False, **fields):
        job, host, _ = self.runners.pop(runner)
        self.tell(events.JobsChanged([JobNews(job, JobState.HELD if held else JobState.GONE, host, **fields)]))
        self.wait(0.6)

    def drain(self, *hosts):
        self.tell(events.DrainChanged(frozenset(hosts)))
        self.decide()

    def attempts(self, runner, step="s"):
        return list(self.steps[step].ledger.held.get(runner, ()))

    def tasks(self, runner, step="s"):
        return list(self.steps[step].ledger.held.get(runner, {}).values())

    def errors(self, step="s"):
        return {task: result.error["message"] for task, result in self.steps[step].ledger.failures()}

    def waits(self, step="s"):
        return self.scheduler.view(step).waits

    def take(self, *kinds):
        """The actions of these kinds since they were last taken."""
        taken = [action for action in self.actions if isinstance(action, kinds)]
        self.actions = [action for action in self.actions if not isinstance(action, kinds)]
        return taken

    def requests(self):
        return list(self.queue.values())
