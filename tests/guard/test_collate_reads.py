"""A collate function may do the reading for its samples, so its files are checked too."""

import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import sureload
import torch
from machine import rot
from paged_file import BAD, COUNT, PAGE, PAGES, by_pread
from PIL import Image
from sureload.torch import DataLoader


class Indices(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(COUNT))


def or_blank(index):
    with contextlib.suppress(OSError):
        return by_pread(index)
    return bytes(PAGE)


def as_view(index):
    return np.memmap("data/pages", np.uint8, "r").reshape(-1, PAGE)[index]


def by_map(index):
    return as_view(index).tobytes()


def collated(read, dataset=range(COUNT), size=7, **options):
    """The indices that were lost, and the loader's stats. All that is delivered must be right."""
    options = {"manifest": "manifest", "policy": "skip"} | options
    lost = set(range(COUNT))
    with DataLoader(
        dataset, size, collate_fn=lambda ids: {i: read(i) for i in ids}, **options
    ) as loader:
        for batch in loader:
            assert all(bytes(row) == PAGES[index].tobytes() for index, row in batch.items())
            lost -= batch.keys()
    return sorted(lost), loader.stats


@pytest.mark.parametrize("read", [by_pread, or_blank, by_map, as_view])
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("dataset", [range(COUNT), Indices()], ids=["map-style", "stream"])
def test_damaged_block_costs_the_sample_that_it_is_read_for(pages, faults, read, workers, dataset):
    rot(pages, BAD * PAGE, b"\0")
    assert collated(read, dataset, num_workers=workers)[0] == [BAD]
    (fault,) = faults()
    assert (fault["id"], fault["reason"], fault["offset"]) == (BAD, "checksum", BAD * PAGE)
    assert os.path.samefile(fault["path"], pages)


@pytest.mark.parametrize("size", [1, 4])
def test_damage_under_a_whole_batch_costs_that_batch(pages, size):
    rot(pages, 0, bytes(4 * PAGE))
    assert collated(by_pread, size=size)[0] == [0, 1, 2, 3]


@pytest.mark.parametrize("read", [or_blank, by_map])
def test_damage_that_the_function_has_cached_stops_the_run(pages, read):
    rot(pages, BAD * PAGE, b"\0")
    with pytest.raises(sureload.PolicyError, match=f"pages.*in bytes {BAD * PAGE} to.*collate_fn"):
        collated(functools.cache(read))


def test_its_reads_are_counted(pages, caplog):
    lost, stats = collated(by_pread, size=10)
    assert (lost, stats.verified, stats.unverified) == ([], COUNT // 10, 0)
    assert "never verified" not in caplog.text
    assert collated(by_pread, size=10, manifest=None)[1].unverified == COUNT // 10


def test_tensors_that_it_shares_are_no_reads(pages):
    def stack(rows):
        return torch.utils.data.default_collate(rows)

    with DataLoader(PAGES, 10, num_workers=1, collate_fn=stack, manifest="manifest") as loader:
        assert np.array_equal(torch.cat(list(loader)), PAGES)
    assert (loader.stats.verified, loader.stats.unverified) == (0, 0)


@pytest.mark.parametrize("keeps_rows", [True, False])
def test_rows_of_an_open_hdf5_file_are_never_wrong(cli, keeps_rows):
    os.mkdir("data")
    with h5py.File("data/rows.h5", "w") as file:
        start = file.create_dataset("x", data=PAGES).id.get_offset()
    cli("index", "data", "--manifest", "manifest")
    rot("data/rows.h5", start + BAD * PAGE + 9, b"\0")
    with h5py.File("data/rows.h5") as file:
        rows = file["x"] if keeps_rows else None
        lost, _ = collated(lambda index: (rows or file["x"])[index].tobytes())
    # HDF5 reads 64 KiB ahead.
    assert BAD in lost
    assert set(lost) <= set(range(BAD - 17, BAD + 2))


def test_photo_with_a_zeroed_page_is_rejected_with_no_manifest(faults):
    paths = [f"{index}.jpg" for index in range(8)]
    for path in paths:
        Image.fromarray(PAGES[:, :300]).save(path, quality=95)
    rot(paths[5], Path(paths[5]).stat().st_size // 2, bytes(PAGE))

    def decode(batch):
        return {path: np.asarray(Image.open(path)) for path in batch}

    assert len(decode(paths)) == 8
    with DataLoader(paths, 4, collate_fn=decode, policy="skip") as loader:
        assert [path for batch in loader for path in batch] == paths[:5] + paths[6:]
    assert [(fault["id"], fault["path"]) for fault in faults()] == [(5, paths[5])]


def test_map_that_the_first_call_opens_and_keeps_is_no_cache(pages):
    rot(pages, PAGE, b"\0")
    rows = functools.cache(lambda: np.memmap(pages, np.uint8, "r").reshape(-1, PAGE))
    assert collated(lambda index: rows()[index].tobytes())[0] == [1]


def test_function_that_needs_pairs_gets_a_substitute(pages, faults):
    def pair_up(ids):
        rows = list(map(by_pread, ids))
        return list(zip(rows[::2], rows[1::2], strict=True))

    rot(pages, BAD * PAGE, b"\0")
    with DataLoader(
        range(COUNT), 4, collate_fn=pair_up, manifest="manifest", policy="replace"
    ) as loader:
        assert [len(batch) for batch in loader] == [2] * (COUNT // 4)
    assert [(fault["id"], fault["reason"]) for fault in faults()] == [(BAD, "checksum")]


@pytest.mark.parametrize("read", [by_pread, or_blank, by_map])
def test_thread_that_is_older_than_the_loader_may_read_for_it(pages, read):
    rot(pages, BAD * PAGE, b"\0")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert collated(lambda index: pool.submit(read, index).result())[0] == [BAD]


def test_damage_that_such_a_thread_meets_for_other_work_costs_nothing(pages, faults):
    rot(pages, BAD * PAGE, b"\0")
    ahead = []

    def read(index):
        if index == 3 and not ahead:
            ahead.append(pool.submit(or_blank, BAD).result())
        return PAGES[index].tobytes()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert collated(read)[0] == []
    assert (ahead, faults()) == ([bytes(PAGE)], [])
