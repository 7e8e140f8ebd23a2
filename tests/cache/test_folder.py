"""What the decoded cache keeps, and how it fares with damage, limits and other processes."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import sureload
from epochs import CACHE, assert_same, run


def packs():
    return sorted(Path("cache").glob("*/*/*.pack"))


def packed():
    return sum(path.stat().st_size for path in packs())


@pytest.fixture
def spec(photos, cli):
    spec = photos(24) | {"manifest": "manifest"}
    cli("index", "data", "--manifest", "manifest")
    return spec


def test_the_first_epoch_fills_few_files_and_later_ones_leave_the_data_alone(spec):
    first = run(spec | {"cache": CACHE}, batch_size=1).stats
    assert (first.cache_hits, first.cache_misses, first["cache_hit_rate"]) == (24, 24, 0.5)
    assert len([path for path in Path("cache").rglob("*") if path.is_file()]) == 6
    with sureload.Loader(spec | {"cache": CACHE}, log="logs/emptied") as loader:
        before = [batch["x"].shape for batch in loader]
        for path in Path("data").iterdir():
            path.write_bytes(b"")
        assert [batch["x"].shape for batch in loader] == before
    epochs = [
        record
        for log in Path("logs").iterdir()
        for record in sureload.read_log(log)
        if "cache_hits" in record
    ]
    assert sorted(record["cache_hits"] for record in epochs) == [0, 24, 24, 24]


def test_with_no_manifest_a_file_changed_under_its_old_size_and_time_is_decoded(points):
    spec = points(4)
    run(spec | {"cache": CACHE})
    path = Path("points/001.bin")
    before = path.stat()
    path.write_bytes(bytes(range(8)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same(run(spec | {"cache": CACHE}), run(spec))


@pytest.mark.parametrize(
    ("change", "keeps"),
    [
        ({"transform": [{"random_resized_crop": 20}, "hflip", {"normalize": "imagenet"}]}, True),
        ({"collate": "list", "views": 2}, True),
        ({"color": "bgr"}, False),
        ({"check": {"range": [0, 255]}}, False),
        ({"transform": [{"resize": 40}, {"random_crop": 32}]}, False),
    ],
)
def test_entries_go_by_the_settings_that_made_them(spec, change, keeps):
    run(spec | {"cache": CACHE})
    spec["fields"]["x"] |= change
    after = run(spec | {"cache": CACHE}, 1, 1)
    assert after.stats.cache_hit_rate == keeps
    assert_same(after, run(spec, 1, 1))


def test_settings_that_differ_only_in_bytes_that_are_not_utf8_share_no_entries(points):
    fields = json.dumps(points(4)["fields"]).encode()
    cache = json.dumps(CACHE).encode()
    for root, rate in [(b"\xe4", 0), (b"\xe4", 1), (b"\xf6", 0)]:
        shutil.copytree("points", os.fsdecode(root), dirs_exist_ok=True)
        Path("spec.yaml").write_bytes(b"root: %s\nfields: %s\ncache: %s" % (root, fields, cache))
        assert run("spec.yaml", 1, 1).stats.cache_hit_rate == rate


def test_it_keeps_what_the_leading_steps_leave_and_no_floats(spec):
    steps = [{"resize": [50, 60]}, {"center_crop": 40}, {"normalize": "imagenet"}, "chw"]
    spec["fields"]["x"]["transform"] = steps
    run(spec | {"cache": CACHE}, 1, 1)
    assert 40 * 40 * 3 < packed() / 24 < 40 * 40 * 3 + 200


def scramble(path):
    content = bytearray(path.read_bytes())
    content[::1000] = bytes(byte ^ 1 for byte in content[::1000])
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [scramble, lambda path: os.truncate(path, 50), Path.unlink],
    ids=["bits", "cut", "gone"],
)
def test_damaged_entries_cost_a_decode_and_are_replaced(spec, damage):
    plain = run(spec, batch_size=1)
    run(spec | {"cache": CACHE})
    for path in packs():
        damage(path)
    after = run(spec | {"cache": CACHE}, batch_size=1)
    assert after.batches == plain.batches
    assert after.stats.cache_misses == after.stats.recovered == 24
    assert {record["message"] for record in after.records} == {
        "had a damaged entry in the decoded cache"
    }


@pytest.mark.parametrize("name", ["*/*/index", "*/used"])
@pytest.mark.parametrize("content", [b"", b"\xff" * 20000, bytes(range(256)) * 16])
def test_damaged_bookkeeping_costs_no_sample(spec, name, content):
    run(spec | {"cache": CACHE})
    (path,) = Path("cache").glob(name)
    path.write_bytes(content)
    assert run(spec | {"cache": CACHE}).batches == run(spec).batches
    assert run(spec | {"cache": CACHE}).stats.cache_hit_rate == 1


def test_data_that_does_not_fit_keeps_a_fixed_part(spec, caplog):
    small = spec | {"cache": CACHE | {"bytes": 2_000_000}}
    assert_same(run(small, 3), run(spec, 3))
    assert caplog.text.count("is full") == 1
    kept = packed()
    assert 1_700_000 < kept <= 2_000_000
    assert 0.3 < run(small, 3).stats.cache_hit_rate < 0.5
    assert packed() == kept


def test_entries_of_earlier_settings_make_way(spec):
    cache = {"cache": CACHE | {"bytes": 6_000_000}}
    Path("cache").mkdir()
    Path("cache/mine.txt").write_text("not the cache's")
    run(spec | cache)
    spec["fields"]["x"]["color"] = "bgr"
    run(spec | cache)
    assert run(spec | cache).stats.cache_hit_rate == 1
    assert packed() <= 6_000_000
    assert Path("cache/mine.txt").exists()


def test_ranks_fill_it_together(spec, write_spec, build):
    path = write_spec(**spec, cache=CACHE)
    load = [build / "bin/sureload", "load", path, "--shuffle", "--world-size=3", "--rank"]
    ranks = [subprocess.Popen([*load, str(rank)]) for rank in range(3)]
    assert [rank.wait(60) for rank in ranks] == [0, 0, 0]
    warm = run(spec | {"cache": CACHE}, batch_size=1)
    assert warm.stats.cache_hit_rate == 1
    assert_same(warm, run(spec, batch_size=1))


@pytest.mark.slow
def test_killing_the_writer_leaves_no_wrong_entry(photos, write_spec, build):
    spec = photos(9)
    for i in range(9, 1500):
        os.link(f"data/{i % 9:03}.jpg", f"data/{i:04}.jpg")
    command = [build / "bin/sureload", "load", write_spec(**spec, cache=CACHE)]
    for _ in range(5):
        before = packed()
        writer = subprocess.Popen(command)
        while packed() == before and writer.poll() is None:
            time.sleep(0.001)
        writer.kill()
        assert writer.wait() == -signal.SIGKILL
    after = run(spec | {"cache": CACHE}, 1, 1)
    assert 0 < after.stats.cache_hit_rate < 1
    assert_same(after, run(spec, 1, 1))


def test_a_cache_that_cannot_be_written_is_a_warning_in_a_run(spec, write_spec, build):
    path = write_spec(**spec, cache=CACHE)

    def limited(verb):
        script = f'trap "" XFSZ; ulimit -f 500; exec "$0" {verb} "$1"'
        command = ["bash", "-c", script, build / "bin/sureload", path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    loaded = limited("load --epochs 2")
    assert loaded.returncode == 0
    assert "48 delivered, 0 rejected" in loaded.stdout
    assert loaded.stderr.count("cannot write the cache") == 1
    assert "lower cache.bytes" in loaded.stderr
    assert limited("cache").returncode == 2
    assert_same(run(spec | {"cache": CACHE}), run(spec))


def test_a_cache_that_is_deleted_during_a_run_takes_no_more_room(spec, caplog):
    plain = [batch["x"].tobytes() for batch in sureload.Loader(spec)]
    batches = iter(sureload.Loader(spec | {"cache": CACHE}))
    first = next(batches)
    with open("cache/sureload-decoded-1/used") as lock, contextlib.ExitStack() as stack:
        files = [stack.enter_context(path.open("rb")) for path in packs()]
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree("cache")
        before = [os.fstat(file.fileno()).st_size for file in files]
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert [batch["x"].tobytes() for batch in (first, *batches)] == plain
        assert [os.fstat(file.fileno()).st_size for file in files] == before
    assert caplog.text.count("was deleted") == 1


def test_a_cache_that_hangs_is_given_up(spec, caplog):
    plain = [batch["x"].tobytes() for batch in sureload.Loader(spec)]
    batches = iter(sureload.Loader(spec | {"cache": CACHE, "io": {"timeout": 1}}))
    first = next(batches)
    with open("cache/sureload-decoded-1/used") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert [batch["x"].tobytes() for batch in (first, *batches)] == plain
    assert caplog.text.count("did not answer") == 1


def test_a_folder_that_cannot_be_made_is_an_error_at_the_start(spec):
    Path("cache").write_text("a file")
    with pytest.raises(sureload.OutageError, match="cannot write the cache"):
        run(spec | {"cache": CACHE})


def test_the_command_says_the_room_first_and_then_fills(spec, write_spec, cli):
    path = write_spec(**spec, cache=CACHE)
    needed = float(re.search(r"about (\S+) MiB", cli("cache", path, "--dry-run").stdout)[1])
    assert packed() == 0
    said = cli("cache", path).stdout
    assert said.index("holds all of it") < said.index("24 of 24 samples")
    assert needed == pytest.approx(packed() / 2**20, abs=0.1)
    assert run(spec | {"cache": CACHE}, batch_size=1).stats.cache_misses == 0
    assert "24 had been cached" in cli("cache", path).stdout


def test_the_command_tells_of_too_little_room_bad_files_and_no_cache(spec, write_spec, cli):
    tight = cli("cache", write_spec(**spec, cache=CACHE | {"bytes": "2MB"}))
    assert re.search(r"holds about 4\d%", tight.stdout)
    assert "is full" in tight.stderr
    shutil.rmtree("cache")
    Path("data/002.jpg").write_bytes(b"")
    assert "1 sample rejected" in cli("cache", write_spec(**spec, cache=CACHE), status=1).stdout
    assert "store: decoded" in cli("cache", write_spec(**spec), status=2).stderr


def test_check_and_explain_look_at_the_files(spec, write_spec, cli):
    path = write_spec(**spec, cache=CACHE)
    cli("load", path, "--log", "logs")
    rebuilt = cli("explain", "logs", "--epoch", 0, "--step", 0, "--json").stdout
    assert json.loads(rebuilt)["ids"] == [0]
    Path("data/002.jpg").write_bytes(b"")
    assert "002.jpg" in cli("check", path, status=1).stdout


def test_reduce_that_depends_on_the_draws_is_not_cached_and_says_so(spec, caplog):
    spec["fields"]["x"]["reduce"] = True
    cached = run(spec | {"cache": CACHE})
    assert_same(cached, run(spec))
    assert cached.stats.cache_hits == 0
    assert "x is not cached" in caplog.text
