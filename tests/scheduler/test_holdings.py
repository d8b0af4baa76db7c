"""Files that runners hold for later steps: where their readers go, and when they move or are dropped."""

from roost.common.held import held_name, name_of_copy
from roost.common.manifest import FILE, Entry
from roost.protocol.config import NO_CHIRP
from roost.protocol.reports import HELD, SENT_HOME, UNREACHED, Made
from roost.scheduler import events
from roost.scheduler.actions import Dismiss, DropFiles, FetchFiles, Note, SendHome, Submit
from roost.scheduler.model import HOME, JobNews, JobState
from tests.scheduler.rig import GB, Rig


class HoldingRig(Rig):
    """Hosts a and b have each run one task of the step `make`, which `s` is to read."""

    def __init__(self, size=100 << 20):
        super().__init__(a=1, b=1)
        self.files = {host: held_name("make", host, Entry("x", FILE, size=size, digest="0" * 64)) for host in "ab"}
        self.tell(events.ReadersExpected("make", frozenset(["s"]), False))
        self.open(2, step="make")
        for host in "ab":
            self.join(host)
        for host in "ab":
            self.finish(host, step="make", files=[(HELD, self.files[host])])
        self.close("make")

    def _report(self, runner, parts, fields):
        super()._report(runner, parts, {"relay": (runner, 1), "free_disk": GB, **fields})

    def read(self, holders, **keys):
        """A task for each letter, which reads that host's file."""
        self.open(len(holders), held=[[self.files[host]] for host in holders], **keys)
        self.tell(events.AllTasksAdded("s"))
        self.decide()

    def moves(self):
        return [(each.source, each.runner) for each in self.take(FetchFiles)]


def test_readers_go_to_their_files_which_are_then_dropped():
    rig = HoldingRig()
    rig.read("ba")
    assert (rig.tasks("a"), rig.tasks("b"), rig.moves(), rig.take(DropFiles)) == ([1], [0], [], [])
    rig.finish("a")
    assert [(each.runner, each.names) for each in rig.take(DropFiles)] == [("a", [rig.files["a"]])]
    assert rig.scheduler.view("s").read == {"in_place": 100 << 20}


def test_a_reader_moves_only_once_waiting_costs_more():
    rig = HoldingRig()
    rig.read("aa")
    assert not rig.tasks("b")
    rig.wait(10)
    assert (rig.tasks("b"), rig.moves()) == ([1], [("a", "b")])


def test_a_long_queue_moves_as_soon_as_its_first_task_proves_slow_and_from_its_end():
    rig = HoldingRig()
    rig.read("a" * 20)
    rig.report("a", running=[(*rig.attempts("a"), 1.0)])
    assert (rig.tasks("a"), rig.tasks("b")) == ([0], [19])


def test_a_move_is_called_off_when_the_holder_comes_free():
    rig = HoldingRig()
    rig.read("aa")
    rig.wait(10)
    assert rig.tasks("b") == [1] and [each.names for each in rig.take(DropFiles)] == [[rig.files["b"]]]
    rig.finish("a")
    (drop,) = rig.take(DropFiles)
    assert (drop.runner, drop.names, drop.spares_arrivals) == ("b", [rig.files["a"]], True)
    rig.give_back("b", 1)
    assert (rig.tasks("a"), rig.tasks("b")) == ([1], [])


def test_the_holder_has_first_call_and_then_its_neighbour():
    rig = Rig(a=2, b=1)
    name = held_name("make", "", Entry("x", FILE, size=100, digest="0" * 64))
    rig.open(3, step="make")
    rig.hosts["a"] = 1  # for each of its runners
    for host, runner in [("b", "far"), ("a", "neighbour"), ("a", "holder")]:
        rig.join(host, runner)
    rig.tell(events.ReadersExpected("make", frozenset(["s"]), False))
    for runner in rig.runners:
        rig.finish(runner, step="make", files=[(HELD, name)] if runner == "holder" else [])
    rig.open(2, held=[[name]] * 2)
    assert [rig.tasks(runner) for runner in ("holder", "neighbour", "far")] == [[0], [1], []]


def test_a_maker_of_large_files_leaves_its_core_for_their_readers():
    rig = Rig(a=1)
    rig.tell(events.ReadersExpected("s", frozenset(["read"]), True))
    rig.open(9)
    rig.join("a")
    name = held_name("s", "", Entry("x", FILE, size=100 << 20, digest="0" * 64))
    rig.finish("a", files=[(HELD, name)], free_disk=9 * GB)
    assert not rig.tasks("a")
    rig.wait(0.2)
    assert rig.tasks("a") == [1]


def test_a_maker_of_files_for_groups_gets_its_tasks_in_a_row():
    rig = Rig(a=1)
    rig.tell(events.ReadersExpected("s", frozenset(["read"]), is_streamed=True, is_grouped=True))
    rig.open(9)
    rig.join("a")
    name = held_name("s", "", Entry("x", FILE, size=100 << 20, digest="0" * 64))
    rig.finish("a", files=[(HELD, name)], free_disk=9 * GB)
    assert rig.tasks("a") == list(range(1, 9))


def test_a_small_file_is_not_waited_for():
    rig = HoldingRig(size=100)
    rig.read("aa")
    assert rig.tasks("b") == [1]


def test_a_file_goes_by_the_submit_side_if_its_holder_is_out_of_reach():
    rig = HoldingRig()
    rig.read("a", homes=[["b"]])
    assert rig.moves() == [("a", "b")]
    rig.report("b", files=[(UNREACHED, rig.files["a"])])
    assert [each.runner for each in rig.take(SendHome)] == ["a"] and not rig.moves()
    rig.report("a", files=[(SENT_HOME, rig.files["a"])])
    assert rig.moves() == [(HOME, "b")]


def test_an_idle_holder_stays_and_hands_on_before_it_goes():
    rig = HoldingRig()
    rig.wait(50)
    assert not rig.take(Dismiss, SendHome)
    rig.wait(50)
    assert sorted(each.runner for each in rig.take(SendHome)) == ["a", "b"] and not rig.take(Dismiss)
    rig.report("a", files=[(SENT_HOME, rig.files["a"])])
    rig.wait(1)
    assert [each.runner for each in rig.take(Dismiss)] == ["a"]


def test_a_closing_runner_hands_on_to_a_busy_one():
    rig = HoldingRig()
    rig.open(1, step="long", homes=[["b"]])
    rig.report("a", closing=True)
    rig.wait(1)
    assert rig.moves() == [("a", "b")] and not rig.take(Dismiss)
    rig.report("b", files=[(HELD, rig.files["a"])])
    rig.wait(1)
    assert [each.runner for each in rig.take(Dismiss)] == ["a"]


def test_the_readers_of_a_lost_file_wait_for_it_to_be_made_again():
    rig = HoldingRig()
    rig.job_ends("a")
    rig.read("ab")
    assert "intermediates lost" in [note.what for note in rig.take(Note)]
    assert rig.tasks("b") == [1] and not rig.scheduler.stuck_steps()
    rig.finish("b")
    assert rig.scheduler.stuck_steps() == ["s"] and rig.scheduler.lost_files("s") == {0: [rig.files["a"]]}
    assert "the intermediates for 1 task are gone, and will be made again" in rig.waits()


def start_early_reader(**keys):
    """Host a's one core has made an output that is still on its way home. Task 0 of `s` reads it."""
    rig = HoldingRig()
    name = name_of_copy("out", Entry("x", FILE, size=100 << 20, digest="0" * 64))
    rig.tell(events.ReadersExpected("out", frozenset(["s"]), True))
    rig.open(1, step="out", homes=[["a"]])
    rig.report("a", "out", made=[Made(*rig.attempts("a", "out"), "", [])], running=(), files=[(HELD, name)])
    rig.open(1, held=[[name]], early=[0], **keys)
    return rig, name


def come_home(rig):
    rig.steps["s"].places.early.clear()
    rig.tell(events.OutputsCameHome("s"))
    rig.decide()


def test_a_reader_has_the_core_of_a_maker_whose_outputs_are_on_their_way():
    rig, _ = start_early_reader()
    assert rig.tasks("a") == rig.tasks("a", "out") == [0] and not rig.steps["out"].ledger.results
    assert rig.waits("out") == ["the outputs of 1 task are on their way home"]


def test_an_early_reader_that_cannot_reach_the_copy_waits_for_the_output_itself():
    rig, name = start_early_reader(homes=[["b"]])
    rig.report("b", files=[(UNREACHED, name)])
    for _ in range(2):  # the second time, it is known to be out of reach
        rig.give_back("b", 1)
    assert not rig.tasks("b") and not rig.take(SendHome)
    assert "the inputs for 1 task have yet to come home from the step that makes them" in rig.waits()
    come_home(rig)
    assert rig.tasks("b") == [0]


def test_a_reader_does_without_a_lost_copy_only_once_the_output_is_home():
    rig, _ = start_early_reader()
    rig.job_ends("a")
    assert not rig.tasks("b") and rig.scheduler.lost_files("s") == {0: []}
    come_home(rig)
    assert rig.tasks("b") == [0]


def test_a_wave_waits_until_its_files_are_on_the_submit_side():
    rig = HoldingRig()
    rig.hosts["c"] = 1
    rig.read("a", homes=[["c"]], kind="other")
    job = next(iter(rig.queue))
    rig.tell(events.JobsChanged([JobNews(job, JobState.GONE, "c", NO_CHIRP, fault=True)]))
    rig.take(Submit)
    rig.wait(1)
    assert [each.runner for each in rig.take(SendHome)] == ["a"] and not rig.take(Submit)
    rig.report("a", files=[(SENT_HOME, rig.files["a"])])
    rig.wait(1)
    assert [each.wave.tasks for each in rig.take(Submit)] == [[0]]


def test_a_new_steward_dismisses_no_runner_that_may_yet_say_that_it_holds_files():
    rig = HoldingRig()
    rig.take_over()
    rig.tell(events.ReadersExpected("make", frozenset(["s"]), False))
    rig.wait(10)
    assert not rig.take(Dismiss)
    rig.report("a", roll_call=rig.epoch, files=[(HELD, rig.files["a"])])
    rig.report("b", roll_call=rig.epoch)
    rig.wait(5)
    assert [each.runner for each in rig.take(Dismiss)] == ["b"]
