"""Damage in a file of many samples costs the samples that touch it."""

import ctypes
import functools
import json
import mmap
import os
import shutil
import subprocess
import sys
from pathlib import Path

import containers
import damage_containers
import numpy as np
import pytest
import sureload
from machine import bytes_read, rot
from paged_file import BAD, COUNT, PAGE, PAGES, by_pread, load
from PIL import Image
from sureload.torch import DataLoader
from toy_datasets import Calls


@pytest.fixture(scope="module", params=containers.CONTAINERS, ids=lambda kind: Path(kind.file).name)
def corpus(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    # Over the size up to which a file may be read ahead unasked.
    yield damage_containers.Corpus(request.param, folder, 9 * 10**6)
    shutil.rmtree(folder)


@pytest.mark.slow
@pytest.mark.parametrize("keeps_open", [True, False])
def test_damaged_block_costs_only_the_samples_that_touch_it(corpus, keeps_open):
    share = corpus.offset / corpus.path.stat().st_size
    for how, workers in (("bit", 0), ("page", 2)):
        for during in (False, True):
            result = corpus.run(how, keeps_open, workers, during)
            if during and corpus.kind.mapped:
                assert (result.stats.verified, result.stats.verified_once > 0) == (0, True)
                continue
            assert (result.wrong, result.located) == ([], True)
            assert 1 <= len(result.lost) <= 5
            assert all(abs(index - share * corpus.count) < 6 for index in result.lost)
            assert result.stats.unverified == 0


def by_vector(index):
    with open("data/pages", "rb", 0) as file:
        pieces = [bytearray(100), bytearray(PAGE - 100)]
        os.preadv(file.fileno(), pieces, index * PAGE)
        return b"".join(pieces)


def by_stream(index):
    with open("data/pages", "rb", 0) as file:
        file.seek(index * PAGE)
        return np.fromfile(file, np.uint8, PAGE)


def past_the_cache(index):
    with open(os.open("data/pages", os.O_RDONLY | os.O_DIRECT), "rb", 0) as file:
        os.preadv(file.fileno(), [aligned := mmap.mmap(-1, PAGE)], index * PAGE)
        return aligned[:]


def by_map(index):
    return np.memmap("data/pages", np.uint8, "r", index * PAGE, (PAGE,))


def by_writable_map(index):
    return np.memmap("data/pages").reshape(-1, PAGE)[index]


def ignoring_errors(index):
    try:
        return by_pread(index)
    except OSError:
        return bytes(PAGE)


WAYS = [by_pread, by_vector, by_stream, past_the_cache, by_map, by_writable_map, ignoring_errors]


@pytest.mark.parametrize("read", WAYS)
def test_each_way_of_reading_loses_just_the_damaged_pages(cli, pages, faults, read):
    for index in (0, BAD):
        rot(pages, index * PAGE + 9, b"\0")
    lost, stats = load(read)
    listed = cli("log", "sureload-logs", "--exclude-list")
    summary = cli("log", "sureload-logs").stdout
    places = [(r["path"], r["offset"], r["length"], r["partial"]) for r in faults()]
    assert (lost, places) == ([0, BAD], [(places[0][0], i * PAGE, PAGE, True) for i in lost])
    assert os.path.samefile(places[0][0], pages)
    mapped = read in (by_map, by_writable_map)
    assert (stats.verified_once, stats.verified)[not mapped] == COUNT - 2 * (not mapped)
    assert (listed.stdout, "only a part" in listed.stderr) == ("", True)
    assert "Bad in the parts that some samples read: 1 file" in summary


@pytest.mark.parametrize("read", [by_pread, by_map])
def test_file_that_has_grown_loses_what_was_added(pages, faults, read):
    with open(pages, "ab") as file:
        file.write(bytes(PAGE))
    loader = DataLoader(Calls(read, [COUNT - 1, COUNT]), None, manifest="manifest", policy="skip")
    assert [bytes(np.asarray(sample).data) for sample in loader] == [PAGES[-1].tobytes()]
    assert f"has {PAGES.size + PAGE} bytes, but had {PAGES.size}" in faults()[0]["message"]


def test_copy_that_the_kernel_makes_is_verified_too(pages):
    dataset = Calls(lambda _: Path(shutil.copyfile(pages, "copy")).stat().st_size, [0])
    assert list(DataLoader(dataset, None, manifest="manifest")) == [PAGES.size]
    rot(pages, BAD * PAGE, b"\0")
    with pytest.raises(sureload.BadSample, match=f"in bytes {BAD * PAGE} to"):
        list(DataLoader(dataset, None, manifest="manifest"))
    assert PAGES.tobytes().startswith(Path("copy").read_bytes())


def test_kept_handle_of_a_file_that_is_cut_gives_no_short_rows(pages):
    with open(pages, "rb", 0) as file:
        os.truncate(pages, (COUNT - 10) * PAGE)
        lost, _ = load(lambda index: os.pread(file.fileno(), PAGE, index * PAGE).ljust(PAGE))
    assert lost == list(range(COUNT - 11, COUNT))


@pytest.mark.parametrize("read", [by_pread, by_map])
def test_policy_may_keep_a_damaged_block(pages, faults, read):
    rot(pages, BAD * PAGE, b"\0")
    policy = {"rules": [{"reason": "checksum", "action": "keep"}]}
    loader = DataLoader(Calls(read, [BAD, 1]), None, manifest="manifest", policy=policy)
    assert [int(sample[0]) for sample in loader] == [0, PAGES[1, 0]]
    assert [(r["event"], r["offset"]) for r in faults()] == [("kept", BAD * PAGE)]


def test_damaged_file_of_one_sample_is_on_the_exclude_list(cli):
    os.mkdir("data")
    for i in range(4):
        Image.fromarray(PAGES[: 64 + i].copy()).save(f"data/{i}.png")
    cli("index", "data", "--manifest", "manifest")
    for i in (0, 3):
        rot(f"data/{i}.png", 70_000, bytes(9))
    dataset = Calls(lambda i: np.asarray(Image.open(f"data/{i}.png")).mean(), range(4))
    assert len(list(DataLoader(dataset, manifest="manifest", policy="skip"))) == 2
    assert cli("log", "sureload-logs", "--exclude-list").stdout == "data/0.png\ndata/3.png\n"


def test_broken_line_does_not_put_its_corpus_on_the_exclude_list(cli, faults):
    lines = [json.dumps("word " * 99).encode() + b"\n"] * 200
    Path("corpus").write_bytes(b"".join(lines[:50]) + b"{" + b"".join(lines[50:])[1:])

    def read(index):
        with open("corpus", "rb") as file:
            file.seek(index * len(lines[0]))
            return json.loads(file.readline())

    assert len(list(DataLoader(Calls(read, range(200)), policy="skip"))) == 199
    assert cli("log", "sureload-logs", "--exclude-list").stdout == ""
    assert [(r["path"], r["offset"]) for r in faults()] == [("corpus", 50 * len(lines[0]))]


@pytest.mark.parametrize("manifest", [None, "manifest"])
def test_rejection_reads_a_bounded_number_of_bytes(cli, manifest):
    os.mkdir("data")
    with open("data/large", "wb") as file:
        file.truncate(200 << 20)
    cli("index", "data", "--manifest", "manifest")
    rot("data/large", 100 << 20, b"\1")

    def read(offset):
        with open("data/large", "rb", 0) as file:
            return 1 // (1 - os.pread(file.fileno(), PAGE, offset)[0])

    loader = DataLoader(Calls(read, [0, *[100 << 20] * 10]), manifest=manifest, policy="skip")
    before = bytes_read()
    assert (len(list(loader)), loader.stats.rejected) == (1, 10)
    assert bytes_read() - before < 2 << 20


@pytest.mark.parametrize("read", [by_pread, by_map])
@pytest.mark.parametrize("blocks", ["absent", "damaged"])
def test_with_no_block_checksums_the_file_is_verified_whole_and_once(pages, caplog, read, blocks):
    if blocks == "absent":
        os.remove("manifest.blocks")
    else:
        rot("manifest.blocks", 100, bytes(8))
    before = bytes_read()
    lost, stats = load(read)
    assert (lost, stats.verified_once + stats.verified, stats.verified <= 1) == ([], COUNT, True)
    assert bytes_read() - before < 6 * PAGES.size
    assert caplog.text.count("manifest.blocks is damaged") == (blocks == "damaged")
    rot(pages, BAD * PAGE, b"\0")
    with pytest.raises(sureload.Error, match="pages differs from the manifest's checksum"):
        load(read)


@pytest.mark.parametrize("fault", ["garbage", "zeros", "eio", "estale"])
def test_read_of_a_part_is_recovered_even_through_a_handle_that_stays_bad(
    pages, mount, faults, fault
):
    os.rename("data", "disk")
    mounted = mount(f"{fault}:1:pages")
    with open("mount/pages", "rb", 0) as file:

        def read(index):
            file.seek(index * PAGE)
            return file.read(PAGE // 2) + file.read(PAGE // 2)

        lost, stats = load(read, manifest=sureload.Manifest("manifest", "mount"))
    assert (lost, stats.verified, mounted.fired()) == ([], COUNT, [(fault, "pages")])
    assert {(r["event"], "offset" in r) for r in faults()} == {("recovered", True)}


def test_garbage_in_the_cache_is_evicted_before_a_map_shows_it(pages, mount, faults):
    os.rename("data", "disk")
    mount("garbage:1:pages")
    assert Path("mount/pages").read_bytes() != PAGES.tobytes()
    mapped = np.memmap("mount/pages", np.uint8, "r").reshape(-1, PAGE)
    assert load(mapped.__getitem__, manifest=sureload.Manifest("manifest", "mount"))[0] == []
    assert [r["event"] for r in faults()] == ["recovered"]


def test_sample_that_removes_a_link_to_a_file_has_not_changed_the_file(pages):
    rot(pages, BAD * PAGE, b"\0")

    def read(index):
        (os.link if index % 2 else os.symlink)(os.path.abspath(pages), "staged")
        os.remove("staged")
        return by_pread(index)

    assert load(read)[0] == [BAD]


def test_map_behind_a_link_is_guarded_and_is_left_as_it_was(pages):
    os.rename(pages, "blob")
    os.symlink("../blob", pages)
    rot("blob", BAD * PAGE, b"\0")
    mapped = np.memmap(pages, np.uint8, "r").reshape(-1, PAGE)
    assert load(mapped.__getitem__)[0] == [BAD]
    with open("copy", "wb", 0) as copy:
        assert copy.write(mapped[BAD]) == PAGE


@pytest.mark.parametrize("dtype", ["S8", "V8", "M8[s]", "m8[s]", ">u2"])
def test_view_of_any_type_is_touched_within_its_sample(pages, dtype):
    rot(pages, BAD * PAGE + 5, b"\0")
    rows = np.memmap(pages, dtype, "r").reshape(COUNT, -1)
    assert load(rows.__getitem__, collate_fn=lambda batch: [row.tobytes() for row in batch])[0] == [
        BAD
    ]


def test_damaged_page_that_a_check_touches_stops_the_run(pages):
    rot(pages, BAD * PAGE, b"\0")
    mapped = np.memmap(pages, np.uint8, "r").reshape(-1, PAGE)
    loader = DataLoader(range(COUNT), 7, checks=lambda i: mapped[i, 1] > 0, manifest="manifest")
    with pytest.raises(
        sureload.PolicyError, match=f"in bytes {BAD * PAGE} to.*other than a sample"
    ):
        list(loader)


def test_small_file_that_a_sample_maps_does_not_count_as_verified(pages):
    maps = functools.cache(lambda: np.memmap(pages, np.uint8, "r").reshape(-1, PAGE))
    lost, stats = load(lambda index: maps()[index])
    assert (lost, stats.verified, stats.verified_once) == ([], 0, 1)


def test_spent_budget_does_not_advise_keeping_damaged_bytes(pages):
    rot(pages, 0, bytes(20 * PAGE))
    with pytest.raises(sureload.PolicyError, match="valid, run `sureload index --update`") as stop:
        load(by_pread, policy={"on_bad": "skip", "budget": {"total": 10}})
    assert '"keep"' not in str(stop.value)


def test_real_crash_beside_a_guarded_map_is_still_a_crash(pages, faults):
    rot(pages, BAD * PAGE, b"\0")
    mapped = np.memmap(pages, np.uint8, "r").reshape(-1, PAGE)

    def read(index):
        if index == 5:
            ctypes.memset(mapped.ctypes.data, 0, 1)
        return mapped[index].copy()

    assert load(read, num_workers=1)[0] == [5, BAD]
    assert [record["reason"] for record in faults()] == ["crash", "checksum"]


def test_tensors_that_workers_share_are_no_reads(pages, caplog):
    dataset = Calls(lambda i: np.frombuffer(by_pread(i), np.uint8).copy(), range(COUNT))
    loader = DataLoader(dataset, num_workers=2, manifest="manifest")
    assert len(list(loader)) == loader.stats.verified == COUNT
    assert (loader.stats.unverified, "outside" in caplog.text) == (0, False)


RANK = """
import sys, numpy as np, sureload.torch, machine, toy_datasets
mapped = np.memmap("data/large", np.uint8, "r")
dataset = toy_datasets.Calls(mapped.__getitem__, [0, 1 << 25])
loader = sureload.torch.DataLoader(dataset, manifest="manifest", policy="skip", log=None)
before = machine.bytes_read()
print(len(list(loader)), (machine.bytes_read() - before) >> 25, flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
def test_mapped_file_is_verified_once_for_a_machine(cli):
    os.mkdir("data")
    Path("data/large").write_bytes(bytes(40 << 20))
    cli("index", "data", "--manifest", "manifest")
    rot("data/large", 1 << 25, b"\1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", RANK], **pipes) as first:
        assert first.stdout.readline() == "1 1\n"
        with subprocess.Popen([sys.executable, "-c", RANK], **pipes) as second:
            assert second.stdout.readline() == "1 0\n"
