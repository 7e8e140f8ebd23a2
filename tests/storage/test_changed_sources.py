"""A cache gives what its source would, and asks the source once a run."""

import hashlib
import os
import urllib.parse
from pathlib import Path

import pytest
import sureload
from machine import rot
from packing import pack, unpack
from servers import KEY, SECRET, Scripted

COUNT = 6
FIELDS = {"y": {"path": "{n}.cls"}}
ROWS = [{"n": str(n)} for n in range(COUNT)]


class Source:
    """Labels of one digit in data/, as a folder, an HTTP server or a bucket gives them."""

    def __init__(self, way, packed, serve, monkeypatch, tagged=True, ranges=True):
        self.packed, self.tagged, self.ranges = packed, tagged, ranges
        self.server = serve(Scripted(self._answer))
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        monkeypatch.setenv("AWS_ENDPOINT_URL", self.server.url)
        root = {"local": "data", "http": self.server.url + "/data", "s3": "s3://data"}[way]
        self.spec = {"root": root, "fields": FIELDS, "io": {"backoff": 0.001}}
        self.spec |= {"shards": "all.tar"} if packed else {}
        self.write(range(COUNT))

    def write(self, labels):
        files = {f"{n}.cls": b"%d" % label for n, label in enumerate(labels)}
        pack("data/all.tar", files) if self.packed else unpack("data", files)

    def _answer(self, request):
        url = urllib.parse.urlsplit(request.path)
        path = Path(url.path.lstrip("/"))
        if "list-type" in url.query:
            keys = "".join(f"<Contents><Key>{n}</Key></Contents>" for n in os.listdir("data"))
            return request.reply(200, body=f"<ListBucketResult>{keys}</ListBucketResult>".encode())
        if not path.is_file():
            return request.reply(403 if path.is_dir() else 404)
        whole = path.read_bytes()
        tag = {"ETag": f'"{hashlib.sha256(whole).hexdigest()}"'} if self.tagged else {}
        if not self.ranges:
            return request.reply(200, tag, whole)
        return request.reply_in_ranges(whole, tag)

    def take_ranges(self):
        """The ranges of files that were asked for since the last call."""
        asked = [h["Range"] for path, h in self.server.requests if path.endswith((".cls", ".tar"))]
        self.server.requests.clear()
        return asked

    def index(self, cli, write_spec, *flags):
        cli("index", write_spec(**self.spec | {"root": "data"}, manifest="m"), *flags)


def cache(store):
    return {"cache": {"path": "cache", "bytes": "1MiB", "store": store}}


def run(spec, epochs=1):
    """The labels of all epochs, the reasons of the rejections, and the reads that were verified."""
    policy = {"on_bad": "skip", "budget": "none"}
    with sureload.Loader(spec, policy=policy, samples=ROWS) as loader:
        labels = [int(batch["y"][0]) for _ in range(epochs) for batch in loader]
        return labels, loader.stats.reasons, loader.stats.verified


@pytest.mark.parametrize("way", ["local", "http", "s3"])
@pytest.mark.parametrize("packed", [False, True], ids=["loose", "packed"])
@pytest.mark.parametrize("store", ["files", "decoded"])
def test_corrected_labels_fare_as_with_no_cache(
    way, packed, store, serve, monkeypatch, cli, write_spec
):
    source = Source(way, packed, serve, monkeypatch)
    source.index(cli, write_spec)
    plain, listed = source.spec, source.spec | {"manifest": "m"}
    caches = cache(store), {"cache": cache(store)["cache"] | {"path": "other"}}
    assert run(plain | caches[0])[0] == run(listed | caches[1])[0] == [0, 1, 2, 3, 4, 5]
    source.write([0, 9, 2, 3, 8, 5])
    assert run(plain | caches[0], 2) == ([0, 9, 2, 3, 8, 5] * 2, {}, 0)
    assert run(listed | caches[1], 2) == ([0, 2, 3, 5] * 2, {"checksum": 4}, 8)
    source.index(cli, write_spec, "--update")
    assert run(listed | caches[1]) == ([0, 9, 2, 3, 8, 5], {}, 6)


@pytest.mark.parametrize("store", ["files", "decoded"])
def test_a_file_that_is_gone_or_has_rotted_is_rejected(store, serve, monkeypatch, cli, write_spec):
    source = Source("local", False, serve, monkeypatch)
    source.index(cli, write_spec)
    spec = source.spec | {"manifest": "m"} | cache(store)
    assert len(run(spec)[0]) == COUNT
    os.remove("data/1.cls")
    rot("data/2.cls", 0, b"7")
    assert run(spec) == ([0, 3, 4, 5], {"missing": 1, "checksum": 1}, 4)


@pytest.mark.parametrize("packed", [False, True], ids=["loose", "packed"])
@pytest.mark.parametrize("store", ["files", "decoded"])
def test_an_unchanged_source_is_asked_for_one_byte_once_a_run(
    packed, store, serve, monkeypatch, cli, write_spec
):
    source = Source("http", packed, serve, monkeypatch)
    source.index(cli, write_spec)
    spec = source.spec | {"manifest": "m", "io": {"concurrency": 1}} | cache(store)
    run(spec)
    assert "bytes=0-0" not in source.take_ranges()
    assert run(spec, 3) == ([*range(COUNT)] * 3, {}, 3 * COUNT)
    asked = source.take_ranges()
    assert set(asked) == {"bytes=0-0"}
    assert len(asked) == (1 if packed else COUNT)


@pytest.mark.parametrize("store", ["files", "decoded"])
@pytest.mark.parametrize("lack", ["tagged", "ranges"])
def test_a_server_with_no_versions_or_no_ranges_hides_no_change(
    store, lack, serve, monkeypatch, cli, write_spec
):
    source = Source("http", False, serve, monkeypatch, **{lack: False})
    source.index(cli, write_spec)
    spec = source.spec | {"manifest": "m", "prefetch": {"batches": 1}} | cache(store)
    run(spec)
    source.take_ranges()
    assert run(spec, 3)[0] == [*range(COUNT)] * 3
    whole = [asked for asked in source.take_ranges() if asked != "bytes=0-0"]
    assert len(whole) == (COUNT if lack == "tagged" else 0)
    source.write([0, 1, 2, 3, 4, 9])
    assert run(spec) == ([0, 1, 2, 3, 4], {"checksum": 1}, 5)


def test_data_that_was_copied_anew_is_verified_and_not_decoded_again(
    serve, monkeypatch, cli, write_spec
):
    source = Source("local", False, serve, monkeypatch)
    source.index(cli, write_spec)
    spec = source.spec | {"manifest": "m"} | cache("decoded")
    run(spec)
    source.write(range(COUNT))
    with sureload.Loader(spec) as loader:
        assert len(list(loader)) == COUNT
        assert (loader.stats.cache_hit_rate, loader.stats.verified) == (1, COUNT)
