import gzip
import io
import os
import resource
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import sureload
import yaml
from packing import FIELDS, pack, samples, unpack
from PIL import Image

# A sample is two headers, three blocks of floats and one of digits.
SAMPLE = 6 * 512


@pytest.fixture
def spec(write_spec):
    return lambda **more: write_spec(**{"shards": "*.tar", "fields": FIELDS} | more)


def labels(spec, **options):
    batches = list(sureload.Loader(spec, policy="skip", **options))
    assert all((batch["p"] == batch["y"]).all() for batch in batches)
    return [batch["y"].item() for batch in batches]


def faults():
    return [
        (r["reason"], r["path"], r.get("shard"), r.get("offset"))
        for r in sureload.read_log()
        if "reason" in r
    ]


def overwrite(path, offset, content):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(content)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_links_and_compressed_members(spec, form):
    folder = "./" + "é" * 60 + "/" + "long" * (5 if form == tarfile.USTAR_FORMAT else 50) + "/"
    files = {
        name + ".gz": gzip.compress(content) for name, content in samples(range(3), folder).items()
    }
    pack(
        "a.tar",
        files
        | {
            folder + "._0000.bin.gz": b"junk",
            "x.bin.gz": files[folder + "0001.bin.gz"],
            "x.cls.gz": b"1",
        },
        form=form,
    )
    with tarfile.open("a.tar", "a", format=form) as archive:
        for kind, extension in ((tarfile.LNKTYPE, "bin.gz"), (tarfile.SYMTYPE, "cls.gz")):
            link = tarfile.TarInfo(f"y.{extension}")
            link.type, link.linkname = kind, f"x.{extension}"
            archive.addfile(link)
    fields = {
        name: field | {"path": field["path"].replace("{n}", "{n**}") + ".gz"}
        for name, field in FIELDS.items()
    }
    assert (labels(spec(fields=fields)), faults()) == ([1, 1, 0, 1, 2], [])


def test_shuffling_is_global_and_the_manifest_spares_the_headers(spec, cli):
    pack("s/a.tar", samples(range(10)))
    pack("s/b.tar", samples(range(10, 20)))
    unpack("loose", samples(range(20)))
    expected = labels({"root": "loose", "fields": FIELDS}, shuffle=True)
    cli("index", spec(shards="s/*.tar", manifest="m"))
    overwrite("s/a.tar", 0, b"no header")
    assert (
        labels(spec(shards="s/*.tar", manifest="m"), shuffle=True) == expected != sorted(expected)
    )
    assert labels(spec(shards="s/b.tar", manifest="m")) == list(range(10, 20))
    # Nor are the offsets lost when the same files are indexed unpacked.
    assert "40 files: 0 new" in cli("index", "loose", "--manifest", "m").stdout
    assert labels(spec(shards="s/{a,b}.tar", manifest="m")) == list(range(20))


def test_a_damaged_member_costs_one_sample(spec, cli):
    pack("a.tar", samples(range(5)))
    cli("index", spec(manifest="m"))
    overwrite("a.tar", 2 * SAMPLE + 600, b"\x01")
    assert labels(spec(manifest="m")) == [0, 1, 3, 4]
    assert faults() == [("checksum", "0002.bin", "a.tar", 2 * SAMPLE + 512)]
    assert "a.tar:0002.bin differs" in cli("log").stdout
    Path("bad.txt").write_text(cli("log", "--exclude-list").stdout)
    assert cli("explain", "--epoch", 0, "--step", 3, "--json").lines[0]["ids"] == [3]
    cli("load", spec(manifest="m", exclude="bad.txt"), "--policy", "fail")


@pytest.mark.parametrize(
    ("damage", "kept", "expected"),
    [
        (lambda: os.truncate("a.tar", 3 * SAMPLE), [0, 1, 2], [("truncated", 3 * SAMPLE)]),
        (
            lambda: os.truncate("a.tar", 3 * SAMPLE + 100),
            [0, 1, 2],
            [("truncated", 3 * SAMPLE + 100)],
        ),
        (
            lambda: os.truncate("a.tar", 3 * SAMPLE + 1024),
            [0, 1, 2],
            [("truncated", 3 * SAMPLE + 1024)],
        ),
        (lambda: overwrite("a.tar", SAMPLE + 3, b"x"), [0, 2, 3, 4], [("corrupt", SAMPLE)]),
        (lambda: overwrite("a.tar", SAMPLE, bytes(SAMPLE)), [0, 2, 3, 4], [("corrupt", SAMPLE)]),
        (
            lambda: overwrite("a.tar", 2 * SAMPLE, bytes(5 * SAMPLE)),
            [0, 1],
            [("suspect", 2 * SAMPLE)],
        ),
        (lambda: Path("a.tar").write_text("<html>"), [], [("wrong_format", 0)]),
        (lambda: Path("a.tar").write_text(""), [], [("truncated", 0)]),
    ],
)
def test_a_damaged_shard_is_reported_and_the_rest_is_kept(spec, cli, damage, kept, expected):
    pack("a.tar", samples(range(5)))
    pack("b.tar", samples([9]))
    damage()
    with pytest.raises(sureload.SpecError, match=r"a\.tar.*listing: found"):
        labels(spec())
    assert "listing: found" in cli("index", spec(manifest="m"), status=2).stderr
    assert labels(spec(listing="found")) == [*kept, 9]
    assert [(reason, offset) for reason, path, _, offset in faults() if path == "a.tar"] == expected
    assert ("Bad on disk" in cli("log").stdout) == (expected[0][0] != "suspect")
    assert "in the shards themselves" in cli("check", spec(), status=1).stdout
    assert "a.tar" in cli("load", spec(), "--policy", "fail", status=1).stderr
    with pytest.raises(sureload.PolicyError, match=r"a\.tar"):
        sureload.Dataset(spec(), policy="fail")


def test_a_shard_cut_after_indexing(spec, cli):
    pack("a.tar", samples(range(3)))
    cli("index", spec(manifest="m"))
    os.truncate("a.tar", SAMPLE + 1000)
    assert labels(spec(manifest="m")) == [0]
    assert faults()[0] == ("truncated", "0001.bin", "a.tar", SAMPLE + 512)


def test_garbage_in_the_cache_loses_no_member(spec, mount):
    pack("disk/a.tar", samples(range(20)))
    mounted = mount("garbage:1:a.tar")
    assert labels(spec(root="mount")) == list(range(20))
    assert mounted.fired() == [("garbage", "a.tar")]
    assert [r["event"] for r in sureload.read_log() if "reason" in r] == ["recovered"]


def test_archives_joined_with_cat_are_whole(spec):
    pack("a", samples([0]))
    pack("b", samples([1]))
    Path("both.tar").write_bytes(Path("a").read_bytes() + Path("b").read_bytes())
    assert (labels(spec()), faults()) == ([0, 1], [])


def test_repeated_names_need_the_shard_in_the_pattern(spec, cli):
    for name in ("x/0.tar", "y/0.tar"):
        pack(name, samples([0]) | {"README": b""})
    assert (
        "0000.bin is in both x/0.tar and y/0.tar"
        in cli("load", spec(shards="*/*.tar"), status=2).stderr
    )
    fields = {name: field | {"path": "{shard}/" + field["path"]} for name, field in FIELDS.items()}
    loader = sureload.Loader(spec(shards="*/*.tar", fields=fields), 2)
    next(iter(loader))
    assert loader.last.names == ["x:0.tar/0000", "y:0.tar/0000"]
    assert (
        "all must start" in cli("load", spec(fields=fields | {"y": FIELDS["y"]}), status=2).stderr
    )


def test_mistakes_in_shards_are_named(spec, cli):
    pack("t-0.tar", samples([0]))
    assert (
        'matches "u-*.tar"; it holds files such as'
        in cli("load", spec(shards="u-*.tar"), status=2).stderr
    )
    assert "t-1.tar: No such file" in cli("load", spec(shards="t-{0..1}.tar"), status=2).stderr
    assert "use * for any text" in cli("load", spec(shards="t-{n}.tar"), status=2).stderr


def test_a_compressed_shard_is_checked_but_not_loaded(spec, cli):
    files = samples(reversed(range(900)))
    files["0007.bin"] = np.full(300, np.nan, "f4").tobytes()
    pack("a.tgz", files, "w:gz")
    (record,) = cli("check", spec(shards="*.tgz"), "--json", status=1).lines
    assert (record["shard"], record["path"], record["reason"]) == (
        "a.tgz",
        "0007.bin",
        "non_finite",
    )
    assert (record["reads"], bool(record["bypass"])) == (2, True)
    for verb in ("load", "index"):
        assert (
            "unpack it with `gunzip --keep"
            in cli(
                verb,
                spec(shards="*.tgz", manifest="m") if verb == "index" else spec(shards="*.tgz"),
                status=2,
            ).stderr
        )
    os.truncate("a.tgz", os.path.getsize("a.tgz") // 2)
    cut = cli("check", spec(shards="*.tgz"), status=1).stdout
    assert "gzip data ends early, near byte" in cut
    assert 300 < int(cut.split()[1]) < 600


def test_many_shards_need_few_descriptors(spec, build):
    for n in range(300):
        pack(f"{n:03}.tar", samples([n]))
    command = [
        build / "bin/sureload",
        "load",
        spec(io={"concurrency": 8}),
        "--shuffle",
        "--batch-size",
        "50",
    ]
    text = subprocess.check_output(
        command, text=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
    )
    assert "300 delivered, 0 rejected" in text


def test_infer_looks_into_shards(cli):
    for n in range(3):
        pack(f"data/train-{n:03}.tar", samples(range(5 * n + 1, 5 * n + 6)))
    Path("spec.yaml").write_text(cli("infer", "data").stdout)
    assert yaml.safe_load(Path("spec.yaml").read_text())["shards"] == "train-*.tar"
    assert "15 delivered" in cli("load", "spec.yaml", "--batch-size", 4, "--policy", "fail").stdout


def test_golden_version_2_manifest_opens(spec, root):
    pack("a.tar", samples(range(2)))
    pack("b.tar", samples([2]))
    overwrite("a.tar", 0, b"no header")
    loader = sureload.Loader(spec(manifest=root / "tests/golden/v2.manifest"), 3, policy="fail")
    assert (next(iter(loader))["y"].tolist(), loader.stats.unverified) == ([0, 1, 2], 0)


def test_real_shards(real, cli, write_spec):
    text = {"t": {"path": "compressed/{n}.txt.gz", "format": "text"}}
    loader = sureload.Loader(
        {"root": real / "webdataset", "shards": "*.tar", "fields": text}, 3, policy="fail"
    )
    with tarfile.open(real / "webdataset/compressed.tar") as archive:
        expected = [
            gzip.decompress(archive.extractfile(m).read()).decode() for m in archive if m.isfile()
        ]
    assert [batch["t"] for batch in loader] == [expected]

    fields = {"image": {"path": "{n}.png"}, "label": {"path": "{n}.cls"}}
    checked = cli("check", write_spec(root=real / "webdataset", shards="*.tgz", fields=fields))
    assert "90 samples with 180 files" in checked.stdout
    Path("sample.tar").write_bytes(gzip.decompress((real / "webdataset/sample.tgz").read_bytes()))
    dataset = sureload.Dataset({"shards": "sample.tar", "fields": fields})
    with tarfile.open("sample.tar") as archive:
        for i in range(90):
            assert dataset[i]["label"] == int(archive.extractfile(dataset.name(i) + ".cls").read())
            png = io.BytesIO(archive.extractfile(dataset.name(i) + ".png").read())
            assert np.array_equal(dataset[i]["image"], Image.open(png).convert("RGB"))


def test_a_repacked_shard_is_never_read_at_its_old_offsets(spec):
    cached = spec(cache={"path": "cache", "bytes": "1MiB"}, prefetch={"batches": 1})
    pack("a.tar", samples(range(8)))
    assert labels(cached) == list(range(8))
    pack("a.tar", samples(reversed(range(8))))
    os.utime("a.tar", (1, 1))
    assert labels(cached) == list(range(8))
    batches = iter(sureload.Loader(spec(prefetch={"batches": 1})))
    next(batches)
    pack("new", samples(range(8)))
    os.rename("new", "a.tar")
    with pytest.raises(sureload.OutageError, match=r"a\.tar has changed during the run"):
        list(batches)


def test_specs_cannot_take_each_others_entries_in_a_shared_manifest(spec, cli):
    pack("train.tar", samples(range(3)))
    pack("val.tar", samples(range(2)))
    cli("index", spec(shards="train.tar", manifest="m"))
    assert (
        "a manifest of its own"
        in cli("index", spec(shards="val.tar", manifest="m"), status=2).stderr
    )
    assert labels(spec(shards="train.tar", manifest="m")) == [0, 1, 2]


def test_members_that_were_added_to_an_indexed_shard_are_loaded(spec, cli):
    pack("0.tar", samples([0]))
    cli("index", spec(manifest="m"))
    pack("0.tar", samples([0, 1]))
    os.utime("m", (0, 0))
    assert labels(spec(manifest="m")) == [0, 1]


def test_a_shard_that_is_newer_than_the_manifest(spec, cli):
    pack("0.tar", samples([0]))
    cli("index", spec(manifest="m"))
    pack("1.tar", samples([1]))
    assert labels(spec(manifest="m")) == [0, 1]
    assert "m lacks 1 shard, such as 1.tar" in cli("load", spec(manifest="m")).stderr
    assert labels(spec(manifest="m", listing="manifest")) == [0]
    assert labels(spec(manifest="m"), samples=[{"n": "0000"}, {"n": "0001"}]) == [0, 1]


def test_chains_of_links_resolve_and_only_wanted_ones_may_not_dangle(spec):
    links = {"a.cls": "b.cls", "b.cls": "0001.cls", "latest": "v1", "c.cls": "absent"}
    pack("a.tar", samples([1]))
    with tarfile.open("a.tar", "a") as archive:
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    assert [batch["y"] for batch in sureload.Loader(spec(fields={"y": FIELDS["y"]}))] == [1, 1, 1]
    assert faults() == [("missing", "a.tar", "a.tar", SAMPLE + 3 * 512)]
