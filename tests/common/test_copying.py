import _thread
import threading

import pytest

from roost.common.copying import overlapped


def test_results_come_in_order_and_only_a_few_ahead():
    started, together = [], threading.Barrier(2)

    def work(number):
        started.append(number)
        if number < 2:
            together.wait(30)
        return -number

    for number, result in enumerate(overlapped(work, range(50))):
        assert result == -number
        assert len(started) <= number + 3
    assert sorted(started) == list(range(50))


def test_an_error_is_raised_once_all_that_began_has_ended():
    began, ended, failing = [], [], threading.Event()

    def work(number):
        if number == 5:
            failing.set()
            raise KeyError(number)
        began.append(number)
        if number > 5:
            failing.wait(30)
        ended.append(number)

    with pytest.raises(KeyError):
        list(overlapped(work, range(50), threads=3))
    assert sorted(began) == sorted(ended) == [0, 1, 2, 3, 4, 6, 7]


def test_it_does_without_threads_if_none_can_be_started(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(_thread, "start_new_thread", refuse)
        assert list(overlapped(abs, range(10))) == list(range(10))
