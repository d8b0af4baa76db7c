import time

from hypothesis import given
from hypothesis import strategies as st

from roost.steward.turnstiles import Turnstiles

LEASE = 30
moves = st.lists(
    st.tuples(st.sampled_from(["ask", "ask", "leave", "wait", "restart", "lost reply"]), st.integers(0, 5)), max_size=60
)


@given(moves)
def test_holders_never_exceed_the_size_and_places_come_back(tmp_path_factory, monkeypatch, moves):
    folder, now = tmp_path_factory.mktemp("turnstiles"), [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    stewards = [Turnstiles(folder, {"t": 2}, LEASE) for _ in range(2)]
    leases, tickets = {}, dict.fromkeys(range(6), 0)
    for move, runner in moves:
        now[0] += 9 * runner if move == "wait" else 0.1
        if move == "restart":
            stewards[runner % 2] = Turnstiles(folder, {"t": 2}, LEASE)
        elif move == "leave":
            leases.pop(runner, None)
            tickets[runner] += 1
            stewards[runner % 2].hear(str(runner), {}, now[0])
        elif move != "wait":
            stewards[runner % 2].hear(str(runner), {str(tickets[runner]): "t"}, now[0])
        for name, answer in [each for steward in stewards for each in steward.answers()]:
            if move != "lost reply" and str(tickets[int(name)]) in answer["granted"]:
                leases[int(name)] = answer["stamp"] + LEASE
        assert sum(until > now[0] for until in leases.values()) <= 2
    now[0] += 2 * LEASE
    stewards[0].hear("late", {"a": "t", "b": "t", "c": "t"}, now[0])
    assert dict(stewards[0].answers())["late"]["granted"] == ["a", "b"]
