"""Which runners hold which files for later steps, who may still read them, and how they get to their readers."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from roost.common.held import is_copy, maker_of, step_mark
from roost.protocol import reports
from roost.protocol.reports import Report
from roost.scheduler.actions import Action, DropFiles, FetchFiles, SendHome
from roost.scheduler.events import ReadersExpected
from roost.scheduler.held.held_file import HeldFile, Holder
from roost.scheduler.held.reach import may_reach
from roost.scheduler.model import HOME

_COPIES_AT_ONCE = 2  # that one runner sends of one file, so that a popular one spreads as a tree
_UNREACHED_FOR = 300.0
IN_PLACE, FROM_PEERS, FROM_SUBMIT = "in_place", "from_peers", "from_submit"


class Holdings:
    """Nothing here is journalled: a new steward's roll call tells it again."""

    def __init__(self) -> None:
        self.files: dict[str, HeldFile] = {}
        self.holders: defaultdict[str, Holder] = defaultdict(Holder)
        self.has_changed = False  # a file that tasks wait for has lost a holder, or has been found
        self.bytes_made: Counter[str] = Counter()  # by step, of intermediates
        self._expected: dict[str, ReadersExpected] = {}  # by makers' marks
        self._complete: set[str] = set()  # steps that will get no more tasks
        self._unrouted: dict[str, None] = {}
        self._doubtful: set[str] = set()  # files that may no longer be wanted
        self._drops: defaultdict[str, list[str]] = defaultdict(list)

    # Who may read what

    def expect(self, event: ReadersExpected) -> None:
        self._expected[step_mark(event.maker)] = event
        self._doubt({step_mark(event.maker)})

    def on_all_added(self, reader: str) -> None:
        if reader not in self._complete:
            self._complete.add(reader)
            self._doubt({mark for mark, expected in self._expected.items() if reader in expected.readers})

    def on_replanned(self, readers: Collection[str]) -> None:
        self._complete.difference_update(readers)
        for file in self.files.values():
            file.claimed_by = tuple(reader for reader in file.claimed_by if reader not in readers)

    def _doubt(self, makers: set[str]) -> None:
        if makers:
            self._doubtful.update(name for name in self.files if maker_of(name) in makers)

    def claim(self, reader: str, names: Iterable[str]) -> None:
        for name in names:
            if file := self.files.get(name):
                file.claimed_by += (reader,)
                self._doubtful.add(name)

    def use(self, names: Iterable[str]) -> None:
        for name in names:
            self._file(name).tasks += 1

    def release(self, names: Iterable[str]) -> None:
        for name in names:
            self.files[name].tasks -= 1
            self._doubtful.add(name)

    # What runners say

    def hear(self, runner: str, report: Report, now: float) -> None:
        holder = self.holders[runner]
        if report.stamp < holder.stamp:
            return  # an old message may come again
        holder.host, holder.site, holder.relay, holder.stamp = report.host, report.site, report.relay, report.stamp
        for what, name in report.files:
            self._on_news(runner, what, name, now)
        holder.disk = min(holder.bytes + report.free_disk, report.allocation.disk or math.inf)
        for what, name in report.files:
            if what == reports.HELD and is_copy(name) and not self.files[name].tasks and holder.room < 0:
                self._drop(name)

    def _on_news(self, runner: str, what: str, name: str, now: float) -> None:
        file = self._file(name)
        source = file.awaited.get(runner)
        if what in (reports.HELD, reports.SENT_HOME):
            self._count_made(file, name, source)
            self.add(runner if what == reports.HELD else HOME, name)
        elif what == reports.WANTED:
            self._take_from(runner, name)
            self.bring(runner, name)
        elif what == reports.SPOILT:  # its source's copy may be no better
            self._drop(name)
        elif what == reports.NO_ROOM:
            self._await_no_longer(runner, name)
        elif source is not None:
            file.awaited[runner] = None
            if what == reports.LACKED:
                self._take_from(source, name)
            elif source != HOME and source in self.holders:
                self.holders[source].unreached_until = now + _UNREACHED_FOR
        self._doubtful.add(name)
        if file.awaited:
            self._unrouted[name] = None

    def _count_made(self, file: HeldFile, name: str, source: str | None) -> None:
        if source is None and not (file.holders or file.is_copy) and (expected := self._expected.get(maker_of(name))):
            self.bytes_made[expected.maker] += file.size

    def add(self, holder: str, name: str) -> None:
        file, known = self._file(name), self.holders[holder]
        self.has_changed |= bool(file.tasks) and not file.holders and not file.is_copy
        source = file.awaited.get(holder)
        if source == HOME:
            file.routes[holder] = FROM_SUBMIT
        elif source and (source not in self.holders or self.holders[source].host != known.host):
            file.routes[holder] = FROM_PEERS
        self._await_no_longer(holder, name)
        self._doubtful.add(name)
        if holder not in file.holders:
            file.holders.add(holder)
            known.names[name] = None
            known.bytes += file.size

    def on_runner_gone(self, runner: str) -> list[str]:
        """Returns the wanted files that it alone had."""
        if runner not in self.holders:
            return []
        lost = list(self.only_on(runner))
        for name in list(self.holders[runner].awaited):
            self._await_no_longer(runner, name)
        for name in list(self.holders[runner].names):
            self._take_from(runner, name)
        del self.holders[runner]
        return lost

    # Questions

    def readers_of(self, step: str) -> frozenset[str]:
        expected = self._expected.get(step_mark(step))
        return expected.readers if expected else frozenset()

    def expected_of(self, step: str) -> ReadersExpected:
        return self._expected[step_mark(step)]

    def runners_with(self, name: str) -> list[str]:
        """Counting those that it is on its way to."""
        file = self.files[name]
        return [each for each in (*file.holders, *file.awaited) if each != HOME]

    def hosts_with(self, name: str) -> set[str]:
        return {self.holders[each].host for each in self.runners_with(name)}

    def only_on(self, runner: str) -> Iterator[str]:
        """The files that would have to be made again if it went now."""
        names = self.holders[runner].names if runner in self.holders else ()
        sole = (name for name in names if len(self.files[name].holders) == 1)
        return (name for name in sole if self._is_wanted(name) and not is_copy(name))

    def can_pass(self, name: str, runner: str, now: float) -> bool:
        """Whether a runner could have the file without the submit side."""
        holders = self.files[name].holders
        return runner in holders or any(self.reaches(runner, each, now) for each in holders)

    def count_read(self, runner: str, names: Iterable[str], counts: Counter[str]) -> None:
        for name in names:
            file = self.files[name]
            if runner in file.holders:
                counts[file.routes.pop(runner, IN_PLACE)] += file.size

    # Moving and dropping

    def bring(self, holder: str, name: str) -> None:
        file = self.files[name]
        if holder not in file.holders and holder not in file.awaited:
            file.awaited[holder] = None
            self.holders[holder].awaited[name] = None
            self._unrouted[name] = None

    def call_off(self, name: str, host: str) -> list[str]:
        """Returns the runners there that awaited it."""
        runners = [each for each in self.files[name].awaited if self.holders[each].host == host]
        for runner in runners:
            self._await_no_longer(runner, name)
        return runners

    def hand_on(self, runner: str, heir: str) -> None:
        """Start to copy what only this runner has."""
        for name in self.only_on(runner):
            file = self.files[name]
            if not file.awaited:
                self.bring(HOME if file.was_offered else heir, name)
                file.was_offered = True

    def orders(self, now: float) -> list[Action]:
        doubtful, self._doubtful = self._doubtful, set()
        for name in sorted(doubtful):
            if name in self.files and not self._is_wanted(name):
                self._drop(name)
                del self.files[name]
        moves: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        while self._unrouted:
            unrouted, self._unrouted = self._unrouted, {}
            for name in unrouted:
                if name in self.files:
                    self._route(name, now, moves)
        drops, self._drops = self._drops, defaultdict(list)
        actions: list[Action] = [
            DropFiles(each, names, "they aren't to be had or wanted") for each, names in drops.items()
        ]
        for (source, target), names in moves.items():
            if target == HOME:
                actions.append(SendHome(source, names, "no other runner can take them from it"))
            else:
                actions.append(FetchFiles(target, source, names, "it is to read them, or their holder is to leave"))
        return actions

    def _route(self, name: str, now: float, moves: Mapping[tuple[str, str], list[str]]) -> None:
        file = self.files[name]
        for target in [target for target, source in file.awaited.items() if source is None]:
            peers = sorted(each for each in file.holders if self.reaches(target, each, now))
            if not file.holders or (file.is_copy and not peers):
                self._await_no_longer(target, name)
                if target != HOME:
                    self._drops[target].append(name)  # it gives back the tasks that wait for the file
                continue
            if target == HOME:
                source: str | None = min(file.holders)
            elif peers:
                source = self._choose_peer(file, target, peers)
            elif HOME in file.holders:
                source = HOME
            else:
                source = None
                self.bring(HOME, name)
            if source is not None:
                file.awaited[target] = source
                moves[source, target].append(name)

    def _choose_peer(self, file: HeldFile, target: str, peers: list[str]) -> str | None:
        """None if it is better to wait for a copy that is on its way."""
        host = self.holders[target].host
        if neighbour := next((peer for peer in peers if self.holders[peer].host == host), None):
            return neighbour
        if any(source is not None and self.holders[each].host == host for each, source in file.awaited.items()):
            return None
        sending = Counter(file.awaited.values())
        least_busy = min(peers, key=sending.__getitem__)
        return least_busy if sending[least_busy] < _COPIES_AT_ONCE else None

    def reaches(self, target: str, source: str, now: float) -> bool:
        one, other = self.holders.get(target), self.holders[source]
        if not (one and one.relay and other.relay):
            return False
        return now >= other.unreached_until and may_reach(other.relay, other.site, one.site)

    def _is_wanted(self, name: str) -> bool:
        file, expected = self.files[name], self._expected.get(maker_of(name))
        if file.tasks or not file.holders:
            return bool(file.tasks)
        if expected is None:  # a new steward has yet to reach its step
            return True
        return any(reader not in self._complete and reader not in file.claimed_by for reader in expected.readers)

    def _file(self, name: str) -> HeldFile:
        if name not in self.files:
            self.files[name] = HeldFile(name)
        return self.files[name]

    def _drop(self, name: str) -> None:
        file = self.files[name]
        for each in sorted({*file.holders, *file.awaited}):
            self._drops[each].append(name)
            self._await_no_longer(each, name)
            self._take_from(each, name)

    def _take_from(self, holder: str, name: str) -> None:
        file = self.files[name]
        if holder not in file.holders:
            return
        file.holders.remove(holder)
        del self.holders[holder].names[name]
        self.holders[holder].bytes -= file.size
        self.has_changed |= bool(file.tasks)
        self._doubtful.add(name)
        if file.awaited:
            # A runner that is fetching says how that ends. Nobody would tell of a file that was to come home.
            if file.awaited.get(HOME) == holder:
                file.awaited[HOME] = None
            self._unrouted[name] = None

    def _await_no_longer(self, holder: str, name: str) -> None:
        file = self.files[name]
        if holder in file.awaited:
            del file.awaited[holder]
            del self.holders[holder].awaited[name]
            self._unrouted[name] = None
