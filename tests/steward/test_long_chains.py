import roost
from roost.plan.plan import Plan


def test_a_step_of_a_long_chain_hears_only_of_its_own_parent(tmp_path, monkeypatch):
    deliveries, take = [], Plan.take
    monkeypatch.setattr(Plan, "take", lambda plan, delivery: deliveries.append(plan.step.name) or take(plan, delivery))
    chain = {f"s{i + 1}": {"for_each": f"s{i}", "run": "true"} for i in range(30)}
    assert roost.Experiment({"steps": {"s0": {"run": "true"}, **chain}}, folder=tmp_path).run(jobs=1).ok
    assert 1 <= deliveries.count("s30") <= 4
