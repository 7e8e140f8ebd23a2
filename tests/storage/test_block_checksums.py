"""What `index` records of blocks, and what `check` and the native loader make of it."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import sureload
import zarr
from machine import bytes_read, rot


def write(sizes):
    Path("data").mkdir(exist_ok=True)
    for size in sizes:
        Path(f"data/{size}").write_bytes(random.Random(size).randbytes(size))


@pytest.mark.parametrize("sizes", [[65536], range(65536, 65836), [9_000_001]])
def test_block_checksums_take_at_most_two_thousandths(cli, sizes):
    write(sizes)
    cli("index", "data", "--manifest", "m")
    assert sum(sizes) / 1024 < os.path.getsize("m.blocks") <= sum(sizes) / 500 + 600


def test_small_files_get_none(cli):
    write([65535])
    cli("index", "data", "--manifest", "m")
    assert not os.path.exists("m.blocks")


def test_golden_file_still_locates_damage(cli, root):
    write([70_000, 4_200_000])
    cli("index", "data", "--manifest", "m")
    os.remove("m.blocks")
    shutil.copy(root / "tests/golden/v1.blocks", "m.blocks")
    rot("data/4200000", 4_199_999, b"\0")
    (record,) = cli("check", "data", "--manifest", "m", "--json", status=1).lines
    assert (record["offset"], record["length"]) == (4_198_400, 1600)


def test_check_lists_the_damaged_ranges_also_after_indexing_again(cli):
    write([200_000, 300_000])
    cli("index", "data", "--manifest", "data/m")
    rot("data/200000", 4000, bytes(200))
    rot("data/200000", 150_000, bytes(4))
    for command in ("index", "check"):
        said = cli(command, "data", "--manifest", "data/m", status=1).stdout
        assert "differs from the manifest's checksum in bytes 0 to 8191, 147456 to 151551" in said
        assert "Checked 2 files" in said


def locates_damage_in_every_file(cli):
    for path in Path("data").iterdir():
        rot(path, 70_000, bytes(8))
    records = cli("check", "data", "--manifest", "m", "--json", status=1).lines
    return [record["offset"] for record in records] == [69_632] * 5


def test_parts_merge_with_their_checksums(cli):
    write(range(100_000, 100_005))
    for part in range(3):
        cli("index", "data", "--manifest", "m", "--shard", f"{part}/3")
    cli("index", "data", "--manifest", "m", "--merge")
    assert locates_damage_in_every_file(cli)
    assert list(Path().glob(".*part*")) == []


def test_ray_writes_them_too(cli, on_ray):
    write(range(100_000, 100_005))
    on_ray(
        "-c", "import ray, sureload.ray as r; ray.init(); r.index('data', manifest='m', parts=2)"
    )
    assert locates_damage_in_every_file(cli)
    assert list(Path().glob(".*")) == []


def test_zarr_shard_is_no_damaged_frame(cli):
    for name, codec in {"z": zarr.codecs.ZstdCodec(), "g": zarr.codecs.GzipCodec()}.items():
        ones = np.ones((4, 9))
        zarr.create_array(
            f"data/{name}", data=ones, chunks=(1, 9), shards=(4, 9), compressors=codec
        )
    assert "none rejected" in cli("check", "data").stdout


class TestNativeLoaderReadingOneKey:
    @pytest.fixture(params=["npz", "safetensors"])
    def spec(self, cli, request):
        os.mkdir("data")
        for i in range(2):
            arrays = {"large": np.full(4 << 20, 9, np.uint8), "small": np.full(9000, 100 + i, "u1")}
            save = {
                "npz": lambda a, p: np.savez(p, **a),
                "safetensors": safetensors.numpy.save_file,
            }
            save[request.param](arrays, f"data/{i}.{request.param}")
        cli("index", "data", "--manifest", "m")
        self.path = Path(f"data/1.{request.param}")
        self.offset = self.path.read_bytes().index(bytes([101] * 99)) + 4500
        field = {"path": f"{{n}}.{request.param}", "key": "small"}
        return {"root": "data", "manifest": "m", "fields": {"x": field}}

    def load(self, spec, policy="skip"):
        before = bytes_read()
        with sureload.Loader(spec, policy=policy) as loader:
            firsts = [int(batch["x"][0, 0]) for batch in loader]
        return firsts, loader.stats.verified, bytes_read() - before < 2 << 20

    def test_verifies_that_part_and_reads_no_more(self, spec):
        rot(self.path, 2 << 20, b"\0")
        assert self.load(spec) == ([100, 101], 2, True)

    def test_rejects_damage_in_it_by_offset(self, spec):
        rot(self.path, self.offset, b"\0")
        assert self.load(spec) == ([100], 1, True)
        (record,) = [r for r in sureload.read_log() if "reason" in r]
        assert (record["offset"], record["length"]) == (self.offset // 4096 * 4096, 4096)
        assert (record["reason"], record["reads"] > 1) == ("checksum", True)

    def test_rejects_a_damaged_start_without_reading_the_rest(self, spec):
        rot(self.path, 0, bytes(64))
        assert self.load(spec) == ([100], 1, True)

    def test_reads_all_under_a_manifest_with_no_blocks(self, spec):
        os.remove("m.blocks")
        rot(self.path, 2 << 20, b"\0")
        assert self.load(spec) == ([100], 1, False)

    def test_recovers_from_garbage_in_the_cache(self, spec, mount):
        os.rename("data", "disk")
        mounted = mount(f"garbage:1:{self.path.name}")
        assert self.load(spec | {"root": "mount"})[:2] == ([100, 101], 2)
        assert mounted.fired() == [("garbage", self.path.name)]
        assert [r["event"] for r in sureload.read_log() if "reason" in r] == ["recovered"]
