"""What a failed download leaves is bad under any name that promises something else."""

import gzip
import itertools
from pathlib import Path

import numpy as np
import pytest
import zarr
from sureload.torch import DataLoader

LEFTOVERS = {
    "empty": b"",
    "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:"
    + b"0" * 64
    + b"\nsize 9\n",
    "page": b"\n<!doctype HTML>\n<title>Sign in</title>",
    "refusal": b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
    "zeros": bytes(70_000),
}
WITH_HEADER = (
    "jpg flac h5 jp2 dcm exr MP3 mkv tar.gz jsonl.zst pkl pt arrow json xml tfrecord-001-of-008"
)
OF_LINES = "jsonl csv txt yaml"


def rejected(cli, status=1):
    return {
        line["path"]
        for line in cli("check", "data", "--json", status=status).lines
        if line["event"] == "rejected"
    }


def write(name, content):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return name


def test_check_rejects_each_under_each_name(cli):
    names = {
        write(f"{kind}/a.{ending}", content)
        for (kind, content), ending in itertools.product(
            LEFTOVERS.items(), f"{WITH_HEADER} {OF_LINES}".split()
        )
        if kind != "empty" or ending not in OF_LINES.split()
    }
    names |= {write(name, LEFTOVERS["pointer"]) for name in ("weights.bin", "a.unknown", "bare")}
    names |= {
        write("page.bin", LEFTOVERS["page"]),
        write("inner.json.gz", gzip.compress(LEFTOVERS["page"])),
    }
    assert rejected(cli) == names


@pytest.mark.parametrize("reply", [b"Entry not found", b'{\n "error": "Rate limit exceeded"\n}\n'])
def test_a_servers_words_are_rejected_where_no_text_belongs(cli, reply):
    names = {
        write(f"a.{ending}", reply) for ending in ("parquet", "tar.gz", "h5", "dcm", "pt", "mp3")
    }
    for name in "a.json", "a.txt", "a.jsonl", "a.log", "a.bin":
        write(name, reply)
    write("paths.pth", b"/opt/tools\n")
    assert rejected(cli) == names


def test_the_same_bytes_pass_where_the_name_allows_them(cli):
    for name in "a.jsonl", "a.csv", "a.txt", "a.bin", "_SUCCESS", "a.lock", "__init__.py":
        write(name, b"")
    for name in "b.bin", "b.raw", "b.dat", "0.0", "lock.mdb":
        write(name, LEFTOVERS["zeros"])
    for name in "c.html", "c.htm", "c.md", "c":
        write(name, LEFTOVERS["page"])
    for name in "d.xml", "d.svg", "d.txt":
        write(name, b'<?xml version="1.0"?>\n<annotation/>')
    write("e.jsonl.gz", gzip.compress(b""))
    assert rejected(cli, 0) == set()


@pytest.mark.parametrize("kind", LEFTOVERS)
def test_the_guard_rejects_them_too(kind):
    class Sizes:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return len(Path(f"data/{index}.pkl").read_bytes())

    write("0.pkl", LEFTOVERS[kind]), write("1.pkl", b"\x80\x04K\1.")
    with DataLoader(Sizes(), policy="skip", log=None) as loader:
        assert ([int(size) for size in loader], loader.stats.rejected) == ([5], 1)


@pytest.mark.parametrize("index_location", ["start", "end"])
@pytest.mark.parametrize("codecs", ["Zstd", "Gzip", "Zstd Crc32c", "Gzip Crc32c", "Blosc"])
def test_a_sharded_zarr_array_passes(cli, codecs, index_location):
    values = np.random.default_rng(0).normal(size=(16, 50))
    zarr.create_array(
        "data/a.zarr",
        data=values,
        chunks=(1, 50),
        shards={"shape": (8, 50), "index_location": index_location},
        compressors=[getattr(zarr.codecs, name + "Codec")() for name in codecs.split()],
    )
    assert rejected(cli, 0) == set()
