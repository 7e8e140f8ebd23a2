"""Workers that the garbage collector ends close no descriptor twice.

The second close would hit whatever had been opened in between, such as the log.
"""

import gc
import threading
from multiprocessing.connection import Connection

import pytest
from sureload.torch import DataLoader
from toy_datasets import Items


class BrokenSampler:
    def __iter__(self):
        raise ZeroDivisionError


def fail_to_start():
    with pytest.raises(ZeroDivisionError) as stop:
        iter(DataLoader(Items(), 4, sampler=BrokenSampler(), num_workers=1)).__next__()
    return stop


def leave_a_worker_idle():
    batches = iter(DataLoader(Items(), 4, sampler=range(4), num_workers=2))
    next(batches)
    return batches


@pytest.mark.parametrize("start", [fail_to_start, leave_a_worker_idle])
def test_each_pipe_is_closed_once(start, monkeypatch):
    gc.collect()
    closes, close = [], Connection._close

    def count(pipe):
        pipe.closes = getattr(pipe, "closes", 0) + 1
        closes.append(pipe.closes)
        if pipe.closes == 1:
            close(pipe)

    monkeypatch.setattr(Connection, "_close", count)
    earlier = set(threading.enumerate())
    cycle = [start()]
    cycle.append(cycle)
    del cycle
    gc.collect()
    for thread in set(threading.enumerate()) - earlier:
        thread.join(10)
    assert set(closes) == {1}
