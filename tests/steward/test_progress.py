from roost.files import read_json
from roost.protocol.reports import StepReport
from roost.steward.progress import Progress, Traffic
from roost.store.layout import Layout


def test_a_steward_that_takes_over_keeps_the_counts_and_a_new_run_does_not(tmp_path):
    step = Layout(tmp_path).step("a")
    Layout(tmp_path).create()
    Progress(step, "run", "session").write(total=9, pending=5, error="its steward crashed")
    first = read_json(step.status)

    Progress(step, "run", "session").write(waits=["it is being planned"])
    second = read_json(step.status)
    assert (second["total"], second["pending"], second["started"], second["error"]) == (9, 5, first["started"], None)

    Progress(step, "another run", "another session").write(waits=["it is being planned"])
    assert "total" not in read_json(step.status)


def test_traffic_counts_once_across_stewards():
    first = Traffic({})
    first.hear("gone", StepReport("a", from_submit=100))
    first.hear("stays", StepReport("a", from_submit=1, from_peers=10))

    second = Traffic(first.facts("stays".__eq__))
    second.hear("stays", StepReport("a", from_submit=1, from_peers=30))
    second.hear("new", StepReport("a", from_submit=2))
    assert second.facts(lambda runner: False)["traffic"] == {"from_submit": 103, "from_peers": 30}
