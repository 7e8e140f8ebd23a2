"""Both loaders on a mount that fails, through the real kernel."""

from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from sureload.torch import DataLoader

SWEEPS = np.random.default_rng(0).integers(1, 99, (40, 3000, 4)).astype(np.float32)
FIELDS = {"p": {"path": "{n}.bin", "format": "raw", "dtype": "float32", "columns": 4}}


class Sweeps(torch.utils.data.Dataset):
    def __len__(self):
        return len(SWEEPS)

    def __getitem__(self, index):
        return {"p": np.fromfile(f"mount/{index:02}.bin", np.float32).reshape(-1, 4)}


@pytest.fixture(autouse=True)
def disk(in_scratch_folder, cli):
    Path("disk").mkdir()
    for number, sweep in enumerate(SWEEPS):
        sweep.tofile(f"disk/{number:02}.bin")
    cli("index", "disk", "--manifest", "manifest")


def native(manifest="manifest", io=None, **options):
    spec = {
        "root": "mount",
        "manifest": manifest,
        "fields": FIELDS,
        "io": {"backoff": 0.001} | (io or {}),
    }
    return sureload.Loader(spec, 2, **options)


def guarded(manifest="manifest", **options):
    return DataLoader(
        Sweeps(), 2, manifest=manifest and sureload.Manifest(manifest, root="mount"), **options
    )


def delivers_the_truth(loader):
    with_ids = [(np.asarray(batch["p"]), loader.last.ids) for batch in loader]
    loader.close()
    return len(with_ids) == 20 and all(
        np.array_equal(values, SWEEPS[ids]) for values, ids in with_ids
    )


def events():
    return [
        (r["event"], r["reason"], Path(r["path"]).name)
        for r in sureload.read_log()
        if "reason" in r
    ]


both = pytest.mark.parametrize("make", [native, guarded])
FAULTS = [
    ("garbage", "checksum"),
    ("zeros", "checksum"),
    ("eio", "unreadable"),
    ("estale", "unreadable"),
]


@both
@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_a_passing_fault_is_recovered(mount, make, fault, reason):
    mounted = mount(f"{fault}:2:07.bin")
    assert delivers_the_truth(make())
    assert (mounted.fired(), events()) == ([(fault, "07.bin")], [("recovered", reason, "07.bin")])


@both
@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_a_lasting_fault_costs_one_sample(mount, make, fault, reason):
    mounted = mount(f"{fault}:999:07.bin")
    assert delivers_the_truth(make(policy="replace"))
    assert (mounted.fired(), events()) == ([(fault, "07.bin")], [("rejected", reason, "07.bin")])


@both
def test_garbage_that_stays_in_the_page_cache_is_evicted(mount, make):
    mount("garbage:1:07.bin")
    for _ in range(2):
        assert np.isnan(Sweeps()[7]["p"]).any(1).argmax() == 1500
    assert delivers_the_truth(make(manifest=None))
    assert events() == [("recovered", "non_finite", "07.bin")]
    assert np.array_equal(Sweeps()[7]["p"], SWEEPS[7])


@both
def test_slow_opens_are_no_fault(mount, make):
    mounted = mount("slow:1:*")
    assert delivers_the_truth(make())
    assert (len(mounted.fired()), events()) == (40, [])


@both
def test_a_hung_read_is_abandoned_and_the_loader_closes(mount, make):
    mounted = mount("hang:1:07.bin")
    assert delivers_the_truth(make(io={"timeout": 1}))
    assert (mounted.fired(), events()) == (
        [("hang", "07.bin")],
        [("recovered", "timeout", "07.bin")],
    )


@pytest.mark.parametrize(("opens", "event"), [(1, "recovered"), (999, "rejected")])
def test_a_read_that_outlasts_sample_timeout_gets_one_more_worker(mount, opens, event):
    mounted = mount(f"hang:{opens}:07.bin")
    assert delivers_the_truth(guarded(num_workers=1, sample_timeout=1, policy="replace"))
    assert (mounted.fired(), events()) == ([("hang", "07.bin")], [(event, "timeout", "07.bin")])


@both
def test_zeros_in_a_later_epoch_are_noticed_with_no_manifest(mount, make):
    mounted = mount("late:3:07.bin")
    loader = make(manifest=None)
    assert all(delivers_the_truth(loader) for _ in range(4))
    assert (mounted.fired(), events()) == (
        [("zeros", "07.bin")],
        [("recovered", "checksum", "07.bin")],
    )


def test_storage_that_hangs_throughout_stops_the_run(mount):
    mounted = mount("hang:999:*")
    with pytest.raises(sureload.OutageError, match="the storage seems to be down"):
        list(native(io={"timeout": 0.2, "concurrency": 8}, policy={"budget": "none"}))
    assert mounted.fired()


def test_a_listing_that_hangs_stops_the_run(mount):
    mounted = mount("hang:1:")
    with pytest.raises(sureload.OutageError, match=r"ten times io\.timeout"):
        native(manifest=None, io={"timeout": 0.05})
    assert mounted.fired() == [("hang", "")]


@both
@pytest.mark.parametrize("how", ["unmount", "kill"])
def test_a_mount_that_disappears_stops_the_run_and_blames_no_sample(mount, make, how):
    mounted = mount()
    batches = iter(make(policy={"on_bad": "skip", "budget": "none"}))
    assert np.array_equal(next(batches)["p"], SWEEPS[:2])
    getattr(mounted, how)()
    with pytest.raises(sureload.OutageError, match="is it still mounted"):
        list(batches)
    assert [event for event in events() if event[0] == "rejected"] == []
