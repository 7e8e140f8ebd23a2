"""A worker can die at any moment, with whatever it holds. The main process must go on."""

import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import signal
import struct
import threading
import time
import traceback
from multiprocessing.synchronize import Condition, Lock
from pathlib import Path

import pytest
import sureload
import torch
from sureload.torch import DataLoader
from toy_datasets import Items

pytestmark = pytest.mark.slow


def shared_with_the_main_process():
    """The queues and the event that torch gave this worker."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    loop = next(frame for frame in frames if frame.f_code.co_name == "_worker_loop")
    return [loop.f_locals[name] for name in ("index_queue", "data_queue", "done_event")]


def take_every_lock():
    members = [value for each in shared_with_the_main_process() for value in vars(each).values()]
    locks = [member for member in members if isinstance(member, Condition | Lock)]
    # The main process holds the lock for reading results as long as it waits for one.
    taken = [lock for lock in locks if lock.acquire(timeout=0.5)]
    assert shared_with_the_main_process()[1]._wlock in taken


def die_with_every_lock():
    take_every_lock()
    die()


def die_within_a_message():
    results = shared_with_the_main_process()[1]
    results._wlock.acquire()
    os.write(results._writer.fileno(), struct.pack("!i", 1000) + b"half")
    die()


def die():
    Path(f"died-{os.getpid()}").touch()
    os.kill(os.getpid(), signal.SIGKILL)


def deaths():
    return len(list(Path().glob("died-*")))


@pytest.mark.parametrize("death", [die_with_every_lock, die_within_a_message])
@pytest.mark.parametrize("persistent", [False, True])
def test_the_epoch_goes_on_and_nothing_else_is_lost(death, persistent):
    dataset = Items(40, {13: death})
    with DataLoader(
        dataset, 4, num_workers=2, policy="skip", persistent_workers=persistent
    ) as loader:
        seen = [int(value) for batch in loader for value in batch[:, 0]]
    assert seen == [index for index in range(40) if index != 13]
    assert deaths() == 2
    faults = [(r["id"], r["reason"]) for r in sureload.read_log() if r["event"] == "rejected"]
    assert faults == [(13, "crash")]
    assert not multiprocessing.active_children()


def die_once(samples):
    if not deaths():
        die()
    return samples


@pytest.mark.parametrize(
    ("method", "module", "name"),
    [("fork", os, "waitpid"), ("forkserver", multiprocessing.forkserver, "read_signed")],
)
def test_a_death_keeps_its_cause_when_two_threads_ask_for_it(
    method, module, name, monkeypatch, caplog
):
    collect, wait = getattr(module, name), multiprocessing.connection.wait
    collected = threading.Event()

    def collect_and_dawdle(*arguments):
        result = collect(*arguments)
        if deaths() and result != (0, 0) and not collected.is_set():
            collected.set()
            time.sleep(0.5)
        return result

    def let_the_main_thread_go_first(*arguments):
        ready = wait(*arguments)
        if deaths() and threading.current_thread() is not threading.main_thread():
            collected.wait(5)
        return ready

    monkeypatch.setattr(module, name, collect_and_dawdle)
    monkeypatch.setattr(multiprocessing.connection, "wait", let_the_main_thread_go_first)
    settings = {"num_workers": 1, "collate_fn": die_once, "multiprocessing_context": method}
    with DataLoader(range(8), 4, **settings) as loader:
        assert list(loader) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert collected.is_set()
    assert "its worker died: Killed" in caplog.text


def test_a_worker_that_exits_with_status_0_between_samples_is_started_again(caplog):
    def exit_once(samples):
        if not deaths():
            Path("died-quietly").touch()
            os._exit(0)
        return samples

    with DataLoader(range(8), 4, num_workers=1, collate_fn=exit_once) as loader:
        assert list(loader) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert "restarting the workers, with no sample to blame" in caplog.text


def test_persistent_workers_that_ctrl_c_has_ended_are_started_again(caplog):
    with DataLoader(Items(8), 4, num_workers=1, persistent_workers=True) as loader:
        assert len(list(loader)) == 2
        (worker,) = multiprocessing.active_children()
        # Python drops a KeyboardInterrupt that comes during a finalizer.
        while worker.is_alive():
            os.kill(worker.pid, signal.SIGINT)
            multiprocessing.connection.wait([worker.sentinel], 5)
            worker.join(0.1)
        assert len(list(loader)) == 2
    assert "restarting the workers" in caplog.text


def test_a_death_is_blamed_though_a_child_of_the_worker_lives_on():
    released, holding = os.pipe()

    def leave_a_child_and_die():
        if os.fork() == 0:
            os.close(holding)
            os.read(released, 1)
            os._exit(0)
        die()

    dataset = Items(40, {13: leave_a_child_and_die})
    try:
        with DataLoader(dataset, 4, num_workers=1, collate_fn=len, policy="replace") as loader:
            assert list(loader) == [4] * 10
    finally:
        os.close(holding)
        os.close(released)
    assert deaths() == 2
    faults = [(r["id"], r["reason"]) for r in sureload.read_log() if "reason" in r]
    assert faults == [(13, "crash")]


def die_with_every_lock_once_dismissed():
    done = shared_with_the_main_process()[2]
    while not Path("served").exists():
        time.sleep(0.01)
    # Once dismissed, the other worker may end with the lock for results in its hands.
    take_every_lock()
    Path("waiting").touch()
    while not done.is_set():
        time.sleep(0.01)
    die()


def test_a_worker_that_dies_as_it_is_dismissed_holds_up_no_close():
    loader = DataLoader(Items(40, {4: die_with_every_lock_once_dismissed}), 4, num_workers=2)
    batches = iter(loader)
    assert next(batches)[:, 0].tolist() == [0, 1, 2, 3]
    Path("served").touch()
    while not Path("waiting").exists():
        time.sleep(0.01)
    loader.close()
    assert deaths() == 1
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_end_by_themselves_when_told_to(method):
    loader = DataLoader(Items(), 4, num_workers=1, multiprocessing_context=method)
    batches = iter(loader)
    next(batches)
    (worker,) = multiprocessing.active_children()
    assert type(worker) is multiprocessing.get_context(method).Process
    loader.close()
    assert worker.exitcode == 0


def kill_and_hear_of_it(worker):
    worker.kill()
    os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
    signal.raise_signal(signal.SIGCHLD)


def test_a_worker_that_dies_while_the_others_start_is_started_again(monkeypatch):
    handling = torch.utils.data._utils.signal_handling
    set_handler, killed, raised = handling._set_SIGCHLD_handler, [], []

    def set_handler_and_kill_a_worker():
        """torch calls this once it has listed the workers for its handler."""
        set_handler()
        if not killed:
            killed.append(multiprocessing.active_children()[0])
            try:
                kill_and_hear_of_it(killed[0])
            except RuntimeError as error:
                raised.append(error)

    monkeypatch.setattr(handling, "_set_SIGCHLD_handler", set_handler_and_kill_a_worker)
    with DataLoader(Items(40), 4, num_workers=2) as loader:
        assert [int(value) for batch in loader for value in batch[:, 0]] == list(range(40))
    assert killed[0].exitcode == -signal.SIGKILL
    assert not raised


def test_torch_still_watches_the_workers_of_a_stock_loader():
    assert len(list(DataLoader(Items(8), 4, num_workers=1))) == 2
    batches = iter(torch.utils.data.DataLoader(Items(8), 4, num_workers=1))
    assert len([next(batches), next(batches)]) == 2
    (worker,) = multiprocessing.active_children()
    with pytest.raises(RuntimeError, match=rf"worker \(pid {worker.pid}\) is killed by signal"):
        kill_and_hear_of_it(worker)


def test_the_death_of_a_stock_loaders_worker_is_not_taken_for_ours(caplog):
    stock = iter(torch.utils.data.DataLoader(Items(8), 4, num_workers=1))
    assert len([next(stock), next(stock)]) == 2
    (worker,) = multiprocessing.active_children()

    def indices():
        yield from range(400)
        kill_and_hear_of_it(worker)

    with (
        DataLoader(Items(400), 4, sampler=indices(), num_workers=1) as loader,
        pytest.raises(RuntimeError, match=rf"worker \(pid {worker.pid}\) is killed by signal"),
    ):
        for _ in loader:
            pass
    assert "restarting" not in caplog.text
