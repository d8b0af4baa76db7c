"""The held files that one step's tasks read, and where those tasks had best run."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from roost.scheduler.actions import DropFiles
from roost.scheduler.held.holdings import Holdings
from roost.scheduler.model import HOME, TaskPlaces

LINK_RATE = 25e6  # bytes a second that are assumed between hosts


class Reading:
    def __init__(self, holdings: Holdings, places: TaskPlaces) -> None:
        self.wanted: dict[int, Sequence[str]] = {}  # the files of each unfinished task that reads any
        self.parked: list[int] = []  # tasks whose files no one holds, or can pass on before they are home
        self.counts: Counter[str] = Counter()  # bytes read, by how they came
        self._holdings = holdings
        self._places = places
        self._cut_off: set[int] = set()  # tasks that have been given to a runner out of reach of their copies

    def begin(self, tasks: Iterable[int]) -> None:
        for task in tasks:
            if task not in self.wanted and (names := self._places.held_files(task)):
                self.wanted[task] = names
                self._holdings.use(names)

    def admit(self, tasks: list[int]) -> list[int]:
        """Returns those that can run, and parks the others."""
        self.begin(tasks)
        if parked := [task for task in tasks if task in self.wanted and self._must_wait(task)]:
            self.parked += parked
            return sorted(set(tasks).difference(parked))
        return tasks

    def end(self, tasks: Iterable[int], runner: str | None = None) -> None:
        for task in tasks:
            if names := self.wanted.pop(task, None):
                if runner:
                    self._holdings.count_read(runner, names, self.counts)
                self._holdings.release(names)

    def end_all(self) -> None:
        self.end(list(self.wanted))

    def lost(self, task: int) -> list[str]:
        """Its intermediates that no one holds."""
        files = self._holdings.files
        return [name for name in self.wanted.get(task, ()) if not (files[name].holders or files[name].is_copy)]

    def best_hosts(self, task: int) -> list[str]:
        """Those that have most of its bytes."""
        amounts = self._bytes_by(self._holdings.hosts_with, task)
        most = max(amounts.values(), default=0)
        return sorted(host for host, amount in amounts.items() if amount == most)

    def nearest(self, task: int) -> tuple[str, str] | None:
        """One of those hosts, and the runner there that has most. None if no runner has any."""
        amounts, holders = self._bytes_by(self._holdings.runners_with, task), self._holdings.holders
        if not amounts:
            return None
        runners = sorted(amounts)
        if len(runners) == 1:
            return holders[runners[0]].host, runners[0]
        hosts = self.best_hosts(task)
        host = hosts[task % len(hosts)]
        return host, max((each for each in runners if holders[each].host == host), key=amounts.__getitem__)

    def is_as_near(self, task: int, runner: str) -> bool:
        """Whether it has as many of them as any other runner."""
        amounts = self._bytes_by(self._holdings.runners_with, task)
        return amounts.get(runner, 0) == max(amounts.values(), default=0)

    def hosts_with_all(self, task: int) -> set[str]:
        """Not counting files that are on their way."""
        files, holders = self._holdings.files, self._holdings.holders
        hosts = None
        for name in self.wanted[task]:
            having = {holders[each].host for each in files[name].holders if each != HOME}
            if not (hosts := having if hosts is None else hosts & having):
                break
        return hosts or set()

    def fetching(self, runner: str, tasks: Iterable[int]) -> list[int]:
        """Those that wait there for files that their host lacks."""
        holder = self._holdings.holders.get(runner)
        if not (holder and holder.awaited):
            return []
        waiting = [task for task in tasks if not holder.awaited.keys().isdisjoint(self.wanted.get(task, ()))]
        return [task for task in waiting if holder.host not in self.hosts_with_all(task)]

    def call_off(self, task: int, host: str) -> list[DropFiles]:
        """The runners there then give back the tasks that wait for its files."""
        awaited = [(runner, name) for name in self.wanted[task] for runner in self._holdings.call_off(name, host)]
        reason = "their host has come free"
        return [DropFiles(runner, [name], reason, spares_arrivals=True) for runner, name in awaited]

    def seconds_to_fetch(self, task: int, host: str) -> float:
        files, hosts_with = self._holdings.files, self._holdings.hosts_with
        absent = [name for name in self.wanted.get(task, ()) if files[name].holders and host not in hosts_with(name)]
        return sum(files[name].size for name in absent) / LINK_RATE

    def bring(self, tasks: Iterable[int], runner: str, now: float) -> frozenset[str]:
        """Have their files sent to a runner. Returns those that are copies of outputs."""
        holdings, copies = self._holdings, set()
        for task in tasks:
            for name in self.wanted.get(task, ()):
                if not holdings.files[name].is_copy:
                    holdings.bring(runner, name)
                elif holdings.can_pass(name, runner, now):
                    holdings.bring(runner, name)
                    copies.add(name)
                elif self._places.is_early(task):
                    self._cut_off.add(task)  # the runner will give it back
        return frozenset(copies)

    def call_home(self, tasks: Iterable[int]) -> set[int]:
        """Have their files sent to the submit side. Returns the tasks whose files aren't all there yet."""
        waiting, files = set(), self._holdings.files
        for task in tasks:
            if self._places.is_early(task):
                self._cut_off.add(task)
                waiting.add(task)
            for name in self.wanted.get(task, ()):
                if HOME not in files[name].holders and not files[name].is_copy:
                    self._holdings.bring(HOME, name)
                    waiting.add(task)
        return waiting

    def _must_wait(self, task: int) -> bool:
        files = self._holdings.files
        if task not in self._cut_off and all(files[name].holders for name in self.wanted[task]):
            return False
        return self._places.is_early(task) or bool(self.lost(task))

    def _bytes_by(self, holders_of: Callable[[str], Iterable[str]], task: int) -> dict[str, int]:
        """How much of the task's files each runner or host has."""
        amounts: dict[str, int] = {}
        for name in self.wanted.get(task, ()):
            for holder in holders_of(name):
                amounts[holder] = amounts.get(holder, 0) + self._holdings.files[name].size
        return amounts
