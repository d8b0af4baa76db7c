"""Feeds the scheduler events, as its steward would, and keeps the actions that come back."""

from roost.steward.core import model
from roost.steward.core.core import Core
from roost.steward.core.model import Assign, Dismiss, Remove, Submit, TakeBack, Write
from roost.store.ledger import Ledger

__all__ = ["GB", "Assign", "Dismiss", "Remove", "Rig", "Submit", "TakeBack", "Write"]
GB = 1 << 30


class Needs:
    def __init__(self, homes, large_inputs):
        self._homes, self._large_inputs = homes, large_inputs
        self.uniform = not (homes or large_inputs)

    def homes(self, task):
        return frozenset(self._homes[task]) if self._homes else None

    def large_input(self, task):
        return self._large_inputs[task] if self._large_inputs else ""

    def has_urls(self, task):
        return False

    def subject(self, task):
        return ""


class Rig:
    """Hosts are given with their cores. A runner is named after its host, unless it is given a name."""

    def __init__(self, **hosts):
        self.hosts, self.now, self.actions, self.queue, self.runners, self.jobs = hosts, 0.0, [], {}, {}, 0

    def open(self, tasks, homes=(), large_inputs=(), **policy):
        self.ledger = Ledger()
        self.ledger.apply({"is": "start", "format": 1, "epoch": 1, "session": "s"})
        plan = {"names": ["i"], "labels": ["i"], "points": [f"i=i{i}" for i in range(tasks)], "signatures": "x"}
        self.ledger.apply({"is": "plan", "epoch": 1, "round_starts": [0], "digest": "x", "definition": {}, **plan})
        self._start(Needs(homes, large_inputs), model.Policy(**policy), range(tasks))

    def _start(self, needs, policy, tasks):
        self.core = Core(self.ledger, policy, needs, self.now)
        machines = {host: model.Machine(1, cores, 8 * GB) for host, cores in self.hosts.items()}
        self.core.on_census(model.Census(machines, {}))
        self.core.add(tasks)
        self.wait(0.6)

    def take_over(self):
        """A new steward starts from the journal."""
        self.ledger.apply({"is": "start", "format": 1, "epoch": 2, "session": "s"})
        held = self.ledger.held_tasks()
        self._start(self.core.needs, self.core.policy, [task for task in self.ledger.pending() if task not in held])

    def wait(self, seconds, silent=()):
        """Runners that aren't `silent` keep reporting."""
        until = self.now + seconds
        while self.now < until:
            self.now = min(until, self.now + 1)
            self.core.on_time(self.now)
            for runner in [each for each in self.runners if each not in silent and seconds > 1]:
                self.report(runner, decide=False)
            self.decide()

    def decide(self):
        for action in self.core.decide():
            self.actions.append(action)
            if isinstance(action, Submit):
                jobs = [f"{self.jobs + number}.0" for number in range(action.jobs)]
                self.jobs += action.jobs
                self.queue.update(dict.fromkeys(jobs, action.ask))
                self.core.on_submitted(action, jobs)
            elif isinstance(action, Remove):
                self.queue.pop(action.job, None)
            elif isinstance(action, Dismiss):
                self.runners.pop(action.runner, None)

    def join(self, host, name=None, memory=4 * GB, **fields):
        """The oldest queued job that may run on the host starts there."""
        job = next(job for job, asked in self.queue.items() if asked.host in (None, host) and host not in asked.avoid)
        del self.queue[job]
        self.runners[name or host] = (job, host, memory)
        self.report(name or host, **fields)
        return job

    def report(self, runner, decide=True, **fields):
        job, host, memory = self.runners[runner]
        fields.setdefault("running", [(attempt, 0) for attempt in self.attempts(runner)[: self.hosts[host]]])
        self.core.on_report(model.Report(runner, job, host, self.hosts[host], memory, **fields))
        if decide:
            self.decide()

    def finish(self, runner, count=None, seconds=0.1, error=None, **fields):
        """Its oldest attempts end."""
        extra = error and {"error": {"kind": error, "message": error, "exit_code": 1, "stage": "1"}}
        rows = [[each, 0, int(seconds * 1e6), 0, "", 0, 0, extra, 0] for each in self.attempts(runner)[:count]]
        self.report(runner, rows=rows, running=(), **fields)

    def give_back(self, runner, count):
        self.report(runner, returned=self.attempts(runner)[-count:])

    def answer_roll_call(self, runner, holding):
        self.report(runner, holding=holding)

    def job_ends(self, runner, held=False, **fields):
        job, host, _ = self.runners.pop(runner)
        self.core.on_jobs([model.Job(job, model.HELD if held else model.GONE, host, **fields)])
        self.wait(0.6)

    def drain(self, *hosts):
        self.core.on_draining(frozenset(hosts))
        self.decide()

    def attempts(self, runner):
        return list(self.ledger.held.get(runner, ()))

    def tasks(self, runner):
        return list(self.ledger.held.get(runner, {}).values())

    def errors(self):
        return {task: result.error["message"] for task, result in self.ledger.failures()}

    def waits(self):
        return self.core.waits()

    def take(self, *kinds):
        """The actions of these kinds since they were last taken."""
        taken = [action for action in self.actions if isinstance(action, kinds)]
        self.actions = [action for action in self.actions if not isinstance(action, kinds)]
        return taken

    def requests(self):
        return list(self.queue.values())
