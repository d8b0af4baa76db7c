"""Work beside the steward's loop."""

import sys
import threading
from contextlib import closing

from roost.steward.background import Background, Lane, reraise


def test_work_that_exits_fails_and_frees_its_lane():
    outcomes = []
    with closing(Background()) as background:
        for work in (lambda: sys.exit("no way"), lambda: "next"):
            background.start(Lane.QUEUE, work, outcomes.append, outcomes.append)
        while len(outcomes) < 2:
            background.wait(1)
            background.handle_finished()
    assert "no way" in str(outcomes[0]) and outcomes[1] == "next"


def test_slow_work_holds_up_no_other_and_threads_are_used_again():
    gate, threads = threading.Event(), []
    with closing(Background()) as background:
        background.start(Lane.STEPS, gate.wait, lambda _: None, reraise)
        for count in range(1, 21):
            background.start(Lane.STEPS, threading.current_thread, threads.append, reraise)
            while len(threads) < count:
                background.wait(1)
                background.handle_finished()
        gate.set()
        background.finish(Lane.STEPS)
    assert len(set(threads)) < 8
    for thread in threads:
        thread.join()
