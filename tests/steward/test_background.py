"""Work beside the steward's loop."""

import sys
from contextlib import closing

from roost.steward.background import Background, Lane


def test_work_that_exits_fails_and_frees_its_lane():
    outcomes = []
    with closing(Background()) as background:
        for work in (lambda: sys.exit("no way"), lambda: "next"):
            background.start(Lane.QUEUE, work, outcomes.append, outcomes.append)
        while len(outcomes) < 2:
            background.wait(1)
            background.handle_finished()
    assert "no way" in str(outcomes[0]) and outcomes[1] == "next"
