"""Tasks that outlast their jobs."""

import re

import pytest

from tests.lab import eventually

# Each start adds one to the state, but only if it is given time to save. The third start finishes.
SAVING = """
    [defaults]
    columns = ["starts"]
    checkpoint = ["state", "bulk"]
    run = '''
        starts=$(( $(cat state || echo 0) + 1 ))
        [ "$starts" = 1 ] || [ "$(stat -c %s bulk)" = 5000000 ]
        [ "$starts" -lt "$LAST" ] || exec echo "$starts"
        trap 'sleep 1; head -c 5000000 /dev/urandom > bulk; echo "$starts" > state; echo 0; exit 0' TERM
        touch "@SHARED@/$NAME"; sleep 500'''
    env.LAST = 2
"""
LIMITED = """
    [steps.held]
    env.NAME = "held"
    condor.allowed_job_duration = 6
    [steps.removed]
    env.NAME = "removed"
    # Not EnteredCurrentStatus: a shadow's copy of that may still count the wait in the queue.
    condor.periodic_remove = "JobStatus == 2 && time() - JobCurrentStartDate > 6"
    [steps.vacated]
    env.NAME = "vacated"
    condor."+Vacated" = "true"
"""


def assert_went_on(lab, *steps):
    history = lab.roost("history", "exp.toml").stdout.splitlines()
    assert len({line.partition("job ")[2] for line in history if "time limit learnt" in line}) >= 2
    for step in steps:
        assert lab.column(step, "starts") == ["2"] and lab.status(step)["evictions"]
        assert any(f"{step}: 1 task evicted" in line and "a checkpoint was saved" in line for line in history)


@pytest.mark.newest
def test_tasks_go_on_after_limits_and_preemption_and_one_that_never_can_fails(there):
    steps = """
    [steps.killed]
    checkpoint = { files = ["state"], every = "0.5s" }
    run = '[ ! -e state ] || exec echo 2; echo 1 > state; sleep 500'
    condor."+Killed" = "true"
    [steps.never]
    checkpoint = []
    run = '''trap 'sleep 1; touch @SHARED@/signalled; echo 0; exit 0' TERM; sleep 500'''
    condor.allowed_job_duration = 3
    """
    there.experiment(SAVING + LIMITED + steps)
    process = there.start()
    eventually((there.shared / "vacated").exists)
    there.command("condor_vacate_job", "-constraint", "Vacated && RoostRunner =!= undefined")
    eventually(lambda: list(there.results.glob(".roost/steps/killed/checkpoints/*/whole.json")))
    there.command("condor_vacate_job", "-fast", "-constraint", "Killed && RoostRunner =!= undefined")
    text = there.finish(process, expect=1, timeout=100).text
    assert_went_on(there, "held", "removed", "vacated", "killed")
    assert "allowed job duration" in text and "`checkpoint`" in text
    assert (there.shared / "signalled").exists() and there.status("never")["failed"] == 1
    there.assert_tidy()


def test_cancel_waits_for_checkpoints_and_for_nothing_else(there):
    steps = """
    [steps.saving]
    env.NAME = "saving"
    [steps.stubborn]
    checkpoint = []
    run = '''[ ! -e @SHARED@/stubborn ] || exec echo 1; trap '' TERM; touch @SHARED@/stubborn; sleep 500'''
    """
    there.experiment(SAVING + steps)
    process = there.start()
    eventually(lambda: (there.shared / "saving").exists() and (there.shared / "stubborn").exists())
    there.finish(there.popen("roost", "cancel", "exp.toml"), timeout=90)
    there.finish(process, expect=1)
    there.assert_tidy()
    there.finish(there.popen("roost", "run", "exp.toml"), timeout=90)
    assert there.column("saving", "starts") == ["2"]


@pytest.mark.on_demand
def test_a_long_task_survives_a_lost_connection(there):
    there.experiment("""
        [steps.a]
        run = '@TALLY@; sleep 22; touch @SHARED@/$ROOST_HOST; until [ -e @SHARED@/open ]; do sleep 0.2; done'
    """)
    process = there.start(env={"ROOST_PATIENCE": "0.15"})
    [host] = [path.name.partition(".")[0] for path in eventually(lambda: list(there.shared.glob("ep*")))]
    there.pool.unplug(host)
    eventually(lambda: any(re.search(r"silent for [12]\d s", wait) for wait in there.status("a")["waits"]))
    there.pool.plug(host)
    (there.shared / "open").touch()
    there.finish(process, timeout=60)
    assert there.tally() == ["x"], "it would have been moved after 7 s"


@pytest.mark.on_demand
@pytest.mark.site(config="ENABLE_CHIRP_IO = false")
def test_a_wave_brings_its_checkpoints_home(there):
    there.experiment(SAVING + LIMITED)
    process = there.start()
    eventually((there.shared / "vacated").exists)
    there.command("condor_vacate_job", "-constraint", "Vacated && RoostRunner =!= undefined")
    there.finish(process, timeout=60)
    assert_went_on(there, "held", "removed", "vacated")
    there.assert_tidy()
