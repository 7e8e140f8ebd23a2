"""The processes of a machine map one copy of a large manifest and sample index."""

import gc
import json
import random
import subprocess
import sys
from pathlib import Path

import imagecodecs
import pytest
import sureload
from machine import shared_blocks

COUNT = 140_000

RANK = """
import json, sys, machine, sureload
loader = sureload.Loader(json.loads(sys.argv[1]), 8, shuffle=True, log=None)
batch = next(iter(loader))
seen = [batch["label"].tolist(), batch["number"].tolist(), loader.last.names, loader.classes]
print(json.dumps([machine.shared_blocks(), [*seen, loader.state_dict()["dataset"]]]), flush=True)
sys.stdin.read()
"""


def name(i):
    return f"c{i // 20_000}/{i:06}"


def write_manifest(count=COUNT):
    rng = random.Random(count)
    endings = ("bin", "BIN")
    lines = [
        f"{rng.getrandbits(64):016x}\t1\t1\t{name(i)}.{endings[i % 7 == 0]}" for i in range(count)
    ]
    text = "\n".join([f"sureload-manifest\t1\t{count}\tdata", *lines, ""])
    Path("manifest").write_bytes(imagecodecs.zstd_encode(text.encode()))


@pytest.fixture
def spec():
    """No file is there, so each is filled in."""
    Path("data").mkdir()
    Path("data/other").touch()
    write_manifest()
    Path("bad.txt").write_text(name(5))
    fields = {
        "x": {"path": "{c}/{n}.bin", "format": "raw", "dtype": "uint8", "collate": "concat"},
        "label": {"class": "{c}"},
        "number": {"value": "{n}"},
    }
    policy = {"rules": [{"reason": "missing", "action": "fill", "value": 0}]}
    choice = {"exclude": "bad.txt", "split": {"part": [0, 0.9]}, "weights": {"balance": "label"}}
    choice |= {"listing": "manifest", "io": {"retries": 0}}
    return {"root": "data", "manifest": "manifest", "fields": fields, "policy": policy} | choice


@pytest.fixture
def ranks():
    started = []

    def start(spec, count=1, limit="unlimited"):
        command = ["sh", "-c", f'ulimit -f {limit}; exec "$@"', "-", sys.executable, "-c", RANK]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.extend(
            subprocess.Popen([*command, json.dumps(spec)], **pipes) for _ in range(count)
        )
        return [(rank, *json.loads(rank.stdout.readline())) for rank in started[-count:]]

    yield start
    for rank in started:
        rank.kill()
        rank.communicate()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["manifest", "table"])
def test_ranks_that_start_together_map_one_copy_and_load_as_one_alone(spec, ranks, source):
    if source == "table":
        cells = (name(i).replace("/", ",") for i in range(COUNT))
        Path("table.csv").write_text("\n".join(["c,n", *cells]))
        spec |= {"samples": "table.csv", "exclude": None}
    # A process that may write no file this large keeps a copy of its own.
    ((_, none, alone),) = ranks(spec, limit=1)
    (first, blocks, seen), *others = ranks(spec, 3)
    assert (none, len(blocks), seen) == ([], 2, alone)
    first.kill()
    for _, their_blocks, theirs in others + ranks(spec):
        assert (their_blocks, theirs) == (blocks, alone)


@pytest.mark.slow
def test_a_changed_list_spec_or_manifest_is_not_served_from_an_older_copy(spec):
    del spec["split"]
    first = sureload.Dataset(spec)
    assert (len(first), first.name(7)) == (COUNT - 1, name(8))
    Path("bad.txt").write_text(name(9))
    assert sureload.Dataset(spec).name(7) == name(7)
    assert len(sureload.Dataset(spec | {"exclude": None})) == COUNT
    write_manifest(COUNT + 1)
    assert len(sureload.Dataset(spec)) == COUNT
    assert len(shared_blocks()) == 2
    del first
    gc.collect()
    assert shared_blocks() == []


def test_specs_that_differ_only_in_bytes_that_are_not_utf8_share_no_index():
    Path("data").mkdir()
    Path("data/other").touch()
    Path("table.csv").write_text("\n".join(["n", *["a" * 9] * COUNT]))
    datasets = []
    for letter in (b"\xe4", b"\xf6"):
        spec = b"root: data\nsamples: table.csv\nfields: {y: {class: '%s{n}'}}" % letter
        Path("spec.yaml").write_bytes(spec)
        datasets.append(sureload.Dataset("spec.yaml"))
    assert [dataset[0]["y"] for dataset in datasets] == [0, 0]
    assert len(shared_blocks()) == 2
