from roost.files import read_json
from roost.steward.progress import Progress, Traffic
from roost.store.layout import Layout


def test_a_steward_that_takes_over_keeps_the_counts_and_a_new_run_does_not(tmp_path):
    step = Layout(tmp_path).step("a")
    Progress(step, "run").write(total=9, pending=5, error="its steward crashed")
    first = read_json(step.status)

    Progress(step, "run").write(waits=["it is being planned"])
    second = read_json(step.status)
    assert (second["total"], second["pending"], second["started"], second["error"]) == (9, 5, first["started"], None)

    Progress(step, "another run").write(waits=["it is being planned"])
    assert "total" not in read_json(step.status)


def test_traffic_counts_once_across_stewards():
    first = Traffic({})
    first.hear("gone", {"from_submit": 100})
    first.hear("stays", {"from_submit": 1, "from_peers": 10})

    second = Traffic(first.facts(present={"stays"}))
    second.hear("stays", {"from_submit": 1, "from_peers": 30})
    second.hear("new", {"from_submit": 2})
    assert second.facts(present=())["traffic"] == {"from_submit": 103, "from_peers": 30}
