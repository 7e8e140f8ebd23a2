import os

import pytest


@pytest.fixture(autouse=True)
def on_one_cpu():
    """These tests hand thousands of tiny reads from thread to thread. That takes several times
    longer where a thread wakes on a CPU that another test keeps busy."""
    allowed = sorted(os.sched_getaffinity(0))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    os.sched_setaffinity(0, [allowed[worker % len(allowed)]])
    yield
    os.sched_setaffinity(0, allowed)
