"""The tests' own launcher. It is tested in this folder, as only the oldest torch can hang it."""

from pathlib import Path

LATE = """
import os, pathlib, torch, torch.distributed as dist

rank, cores = int(os.environ["RANK"]), sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[rank % len(cores)]})
dist.init_process_group("gloo")
starved = set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}
for thread in starved:
    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
pathlib.Path(f"{rank}.txt").write_text(str(len(starved)))
dist.all_gather_coalesced(
    [[torch.empty(1) for _ in range(500)] for _ in range(2)], [torch.ones(1) for _ in range(500)]
)
"""


def test_ranks_end_although_gloo_frees_its_last_work_late(python):
    python(LATE, ranks=2)
    assert all(int(Path(f"{rank}.txt").read_text()) >= 2 for rank in (0, 1))
