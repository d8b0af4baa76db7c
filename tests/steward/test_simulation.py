import json

import pytest

from simulator import Schedule, SimulatedStep, lineage_schedule, random_schedule, run_schedule


def one_step(tasks):
    return [SimulatedStep("s", tasks)]


@pytest.mark.parametrize("first", range(0, 300, 30))
def test_invariants_hold_under_random_faults(first, tmp_path):
    for seed in range(first, first + 30):
        (tmp_path / str(seed)).mkdir()
        try:
            run_schedule(random_schedule(seed), tmp_path / str(seed))
        except BaseException as error:
            error.add_note(f"in {random_schedule(seed)}")
            raise


def test_intermediates_survive_any_faults(tmp_path):
    for seed in range(20):
        print(schedule := lineage_schedule(seed))
        (tmp_path / str(seed)).mkdir()
        run_schedule(schedule, tmp_path / str(seed))


def without_outputs(schedule):
    for step in schedule.steps:
        step.trip = 0
    return schedule


def early_readers(**keys):
    """Each of two hosts makes an output in a second, which takes 40 to go home. Two steps follow."""
    steps = [
        SimulatedStep("a", 2, passes_files=True, file_size=1, trip=40, is_deterministic=False),
        SimulatedStep("b", 2, for_each=("a",), passes_files=True, file_size=1),
        SimulatedStep("c", 2, for_each=("b",), passes_files=True),
    ]
    return Schedule(1, steps, {"h0.sim": (1, 1.0), "h1.sim": (1, 1.0)}, **keys)


@pytest.mark.parametrize("faults", [[], [(20, "crash")], [(20, "evict")]])
def test_readers_that_ran_before_their_parents_outputs_were_home_stand_only_if_those_arrive(tmp_path, faults):
    run_schedule(early_readers(faults=faults), tmp_path)
    journal = (tmp_path / "results/.roost/steps/c/journal").read_text()
    assert journal.count('"is":"plan"') == 1 + len(faults)


def test_files_that_differ_each_time_are_not_made_again_for_ever(tmp_path):
    """In this schedule, each half of a step's files is dropped while the other half is made again."""
    run_schedule(lineage_schedule(2324), tmp_path)


def test_a_step_runs_in_waves_if_its_only_host_is_unlisted_and_lacks_chirp(tmp_path):
    run_schedule(random_schedule(5025), tmp_path)


def test_a_step_that_is_held_back_for_its_readers_says_so(tmp_path):
    run_schedule(without_outputs(lineage_schedule(7130)), tmp_path)


def test_an_unlisted_host_is_not_given_up_while_the_queue_refuses_its_jobs(tmp_path):
    run_schedule(without_outputs(lineage_schedule(8672)), tmp_path)


def test_uneven_hosts_finish_together(tmp_path):
    hosts = {"fast.sim": (2, 0.2), "fair.sim": (2, 0.6), "slow.sim": (2, 2.0)}
    ideal = 300 / sum(slots / seconds for slots, seconds in hosts.values())
    assert run_schedule(Schedule(1, one_step(300), hosts, tick=0.02), tmp_path).virtual_seconds < ideal + 3


def test_a_dead_hosts_work_moves_within_a_minute(tmp_path):
    hosts = {"a.sim": (2, 1.0), "b.sim": (2, 1.0)}
    for seed in range(5):
        (tmp_path / str(seed)).mkdir()
        outcome = run_schedule(Schedule(seed, one_step(40), hosts, [(5, "crash")]), tmp_path / str(seed))
        assert outcome.virtual_seconds < 5 + 60


def test_a_bad_host_does_not_eat_the_sweep_while_long_tasks_run_elsewhere(tmp_path):
    schedule = Schedule(3, one_step(12), {"bad.sim": (2, 1.0), "good.sim": (2, 300.0)}, black_hole="bad.sim")
    run_schedule(schedule, tmp_path)
    assert (tmp_path / "results/s/results.csv").read_text().count("\n") == 13


def test_two_hundred_steps_in_a_row_cost_one_negotiation(tmp_path):
    steps = [SimulatedStep(f"s{n}", 6, after=(f"s{n - 1}",) if n else ()) for n in range(200)]
    hosts = {f"h{n}.sim": (2, 0.5) for n in range(3)}
    outcome = run_schedule(Schedule(1, steps, hosts, slowest_work=0.3, negotiation=60), tmp_path)
    assert (outcome.jobs, outcome.negotiations) == (6, 1)


@pytest.mark.parametrize("chirp", [True, False])
def test_tasks_many_times_longer_than_the_sites_limit_finish_from_their_checkpoints(tmp_path, chirp):
    steps, hosts = [SimulatedStep("s", 3, has_checkpoint=True)], {"a.sim": (3, 600.0)}
    run_schedule(Schedule(1, steps, hosts, time_limit=100, kill_chance=0.02, chirp=chirp), tmp_path)
    assert (tmp_path / "results/s/results.csv").read_text().count("\n") == 4


def test_few_tasks_are_cut_short_once_the_sites_limit_is_known(tmp_path):
    run_schedule(Schedule(1, one_step(60), {"a.sim": (2, 30.0)}, time_limit=100), tmp_path)
    assert 1 <= json.loads((tmp_path / "results/.roost/steps/s/status.json").read_text())["evictions"] <= 3
