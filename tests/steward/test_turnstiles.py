from hypothesis import given
from hypothesis import strategies as st

from roost.common.resources import Resources
from roost.protocol.reports import Report, StepReport
from roost.steward.turnstiles import Turnstiles

LEASE = 30
moves = st.lists(
    st.tuples(st.sampled_from(["ask", "ask", "leave", "wait", "restart", "lost reply"]), st.integers(0, 5)), max_size=60
)


@given(moves)
def test_holders_never_exceed_the_size_and_places_come_back(tmp_path_factory, moves):
    path, now = tmp_path_factory.mktemp("turnstiles") / "table", [1000.0]

    def new_steward():
        return Turnstiles(path, LEASE, lambda step: {"t": 2}, lambda: now[0])

    def hear(runner, step, *tickets):
        part = StepReport(step, tickets=dict.fromkeys(map(str, tickets), "t"))
        turnstiles.hear(str(runner), Report("s", "job", "host", Resources(1), 0, now[0], [part]))

    turnstiles, leases, tickets = new_steward(), {}, dict.fromkeys(range(6), 0)
    for move, runner in moves:
        now[0] += 9 * runner if move == "wait" else 0.1
        if move == "restart":
            turnstiles = new_steward()
        elif move == "leave":
            leases.pop(runner, None)
            tickets[runner] += 1
            hear(runner, f"step{runner % 2}")
        elif move != "wait":
            hear(runner, f"step{runner % 2}", tickets[runner])
        for name, grants in turnstiles.answers():
            if move != "lost reply" and str(tickets[int(name)]) in grants.granted:
                leases[int(name)] = grants.stamp + LEASE
        assert sum(until > now[0] for until in leases.values()) <= 2
    now[0] += 2 * LEASE
    hear("late", "step0", "a", "b", "c")
    assert dict(turnstiles.answers())["late"].granted == ["a", "b"]
