"""What RFC 9110 lets a server do: encodings, unknown lengths, redirects, mirrors and tokens."""

import gzip
import itertools
import time
from pathlib import Path

import pytest
import sureload
from packing import FIELDS, pack, samples
from servers import Scripted

CONTENT = bytes(range(251)) * 16
LARGE = bytes(range(251)) * 80_000


def fetch(server, name="a.bin", **spec):
    fields = {"x": {"path": "{n}", "format": "bytes"}}
    return sureload.Dataset({"root": server.url, "fields": fields} | spec, samples=[{"n": name}])[
        0
    ]["x"]


def labels(server, **spec):
    spec = {"root": server.url, "shards": "a.tar", "fields": FIELDS} | spec
    return [
        label for batch in sureload.Loader(spec, 4, policy="fail") for label in batch["y"].tolist()
    ]


@pytest.fixture
def shard():
    pack("a.tar", samples(range(16)))
    return Path("a.tar").read_bytes()


@pytest.mark.parametrize(("content", "level"), [(CONTENT, 9), (LARGE, 0)], ids=["small", "large"])
@pytest.mark.parametrize("total", [None, "*"])
def test_encoded_bytes_are_decoded(serve, content, level, total):
    packed = gzip.compress(content, level)
    server = serve(
        Scripted(lambda r: r.reply_in_ranges(packed, {"Content-Encoding": "GZip"}, total))
    )
    assert fetch(server) == content
    assert {headers["Accept-Encoding"] for _, headers in server.requests} == {"identity"}


@pytest.mark.parametrize(("coding", "reason"), [("br", "unsupported"), ("gzip", "corrupt")])
def test_an_encoding_that_cannot_be_undone_is_refused(serve, coding, reason):
    server = serve(Scripted(lambda r: r.reply_in_ranges(CONTENT, {"Content-Encoding": coding})))
    with pytest.raises(sureload.BadSample, match=f"Content-Encoding {coding}") as refused:
        fetch(server)
    assert refused.value.reason == reason


def test_a_header_that_names_no_encoding_of_the_transfer_changes_nothing(serve, cli):
    server = serve(Scripted(lambda r: r.reply_in_ranges(CONTENT, {"Content-Encoding": "utf-8"})))
    assert fetch(server) == CONTENT
    Path("data").mkdir()
    packed = gzip.compress(CONTENT)
    Path("data/a.bin.gz").write_bytes(packed)
    cli("index", "data", "--manifest", "m")
    server.script = lambda r: r.reply_in_ranges(packed, {"Content-Encoding": "gzip"})
    assert fetch(server, "a.bin.gz", manifest="m") in (CONTENT, packed)


def test_members_are_not_cut_from_an_encoded_shard(serve, shard, cli, write_spec):
    cli("index", write_spec(shards="a.tar", manifest="m", fields=FIELDS))
    packed = gzip.compress(shard, 0)
    server = serve(Scripted(lambda r: r.reply_in_ranges(packed, {"Content-Encoding": "gzip"})))
    with pytest.raises(sureload.OutageError, match="Content-Encoding gzip"):
        labels(server, manifest="m")


@pytest.mark.parametrize("total", [None, "*"])
def test_an_encoded_shard_over_the_limit_is_not_read_as_it_came(serve, total):
    pack("a.tar", samples(range(16)) | {"filler": LARGE})
    packed = gzip.compress(Path("a.tar").read_bytes(), 0)
    encoded = {"Content-Encoding": "gzip"}
    server = serve(Scripted(lambda r: r.reply_in_ranges(packed, encoded, total)))
    with pytest.raises(sureload.OutageError, match="Content-Encoding gzip"):
        labels(server, limits={"file_bytes": 9_000_000})


def test_an_encoded_shard_that_ends_before_its_stated_size_is_not_read(serve, shard):
    packed = gzip.compress(shard)
    encoded = {"Content-Encoding": "gzip"}
    server = serve(Scripted(lambda r: r.reply_in_ranges(packed[:-9], encoded, len(packed))))
    with pytest.raises(sureload.OutageError, match=f"after {len(packed) - 9} of {len(packed)}"):
        labels(server)


def test_ranges_in_different_encodings_are_not_joined(serve):
    def fickle(request):
        if (request.headers["Range"] or "bytes=0-").startswith("bytes=0-"):
            return request.reply_in_ranges(LARGE, total="*")
        return request.reply_in_ranges(gzip.compress(LARGE, 0), {"Content-Encoding": "gzip"}, "*")

    with pytest.raises(sureload.BadSample, match="changed on the server"):
        fetch(serve(Scripted(fickle)), io={"retries": 0})


def test_a_file_over_the_limit_has_its_true_size_though_no_length_is_given(serve):
    server = serve(Scripted(lambda r: r.reply_in_ranges(LARGE, total="*")))
    with pytest.raises(sureload.BadSample, match=r"is 19\.1 MiB, over the limit"):
        fetch(server, limits={"file_bytes": 9_000_000})


def test_a_shard_over_the_limit_is_read_to_its_end_though_no_length_is_given(serve):
    pack("a.tar", samples(range(8)) | {"filler": LARGE} | samples(range(8, 16)))
    shard = Path("a.tar").read_bytes()
    server = serve(Scripted(lambda r: r.reply_in_ranges(shard, total="*")))
    assert labels(server, limits={"file_bytes": 1_000_000}) == list(range(16))


def test_a_range_need_not_give_the_length(serve, shard):
    server = serve(Scripted(lambda r: r.reply_in_ranges(LARGE, total="*")))
    assert fetch(server) == LARGE
    server.script = lambda r: r.reply_in_ranges(shard, total="*")
    assert labels(server) == list(range(16))


def test_a_short_range_of_unknown_length_is_not_the_end(serve):
    def stingy(request):
        first = int((request.headers["Range"] or "bytes=0-")[6:].split("-")[0])
        request.reply_in_ranges(CONTENT[: first + 1500], total="*")

    assert fetch(serve(Scripted(stingy))) == CONTENT


def hub_for(serve, store, headers=None):
    turns = itertools.count()
    return serve(
        Scripted(
            lambda r: r.reply(
                302, {"Location": f"{store.url}/signed/{next(turns)}"} | (headers or {})
            )
        )
    )


@pytest.mark.parametrize(
    ("control", "few"), [("private", True), ("no-store", False), ("max-age=0", False)]
)
def test_a_redirect_is_remembered_if_it_may_be(serve, shard, control, few):
    hub = hub_for(
        serve, serve(Scripted(lambda r: r.reply_in_ranges(shard))), {"Cache-Control": control}
    )
    assert labels(hub) == list(range(16))
    assert len(hub.requests) <= 2 if few else len(hub.requests) > 32


def test_a_redirect_that_has_expired_is_asked_for_again(serve, shard):
    def expiring(request):
        uses = [path for path, _ in store.requests].count(request.path)
        request.reply(403) if uses > 10 else request.reply_in_ranges(shard)

    store = serve(Scripted(expiring))
    hub = hub_for(serve, store)
    assert labels(hub, io={"concurrency": 1}) == list(range(16))
    assert 4 < len(hub.requests) < 16
    assert not [record for record in sureload.read_log() if "reason" in record]


@pytest.mark.parametrize(
    ("target", "message"), [("file:///etc/hosts", "protocol"), ("/a", "8 times")]
)
def test_some_redirects_are_not_followed(serve, target, message):
    with pytest.raises(sureload.OutageError, match=message):
        fetch(serve(Scripted(lambda r: r.reply(302, {"Location": target}))))


def test_a_token_goes_to_the_root_alone_and_into_no_log(serve, shard, monkeypatch):
    store = serve(Scripted(lambda r: r.reply_in_ranges(shard)))
    hub = hub_for(serve, store)
    monkeypatch.setenv("DATA_TOKEN", "made-up-token\n")
    assert labels(hub, io={"token_variable": "DATA_TOKEN"}) == list(range(16))
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer made-up-token"}
    assert {headers["Authorization"] for _, headers in store.requests} == {None}
    assert "made-up-token" not in next(Path("sureload-logs").iterdir()).read_text()
    with pytest.raises(sureload.SpecError, match="names no environment variable") as refused:
        labels(hub, io={"token_variable": "made-up-token"})
    assert "made-up-token" not in str(refused.value)


def mirrors(content):
    turns = itertools.count()

    def answer(request):
        tag = f'"mirror-{next(turns) % 3}"'
        if request.headers["If-Match"] not in (None, tag):
            return request.reply(412)
        return request.reply_in_ranges(content(), {"ETag": tag})

    return Scripted(answer)


def test_mirrors_with_etags_of_their_own_are_no_change(serve, shard):
    assert labels(serve(mirrors(lambda: shard))) == list(range(16))
    assert fetch(serve(mirrors(lambda: LARGE))) == LARGE


def test_a_shard_of_the_same_size_with_other_members_is_a_change(serve, shard):
    server = serve(mirrors(Path("a.tar").read_bytes))
    loader = sureload.Loader({"root": server.url, "shards": "a.tar", "fields": FIELDS})
    pack("a.tar", samples(range(15, -1, -1)))
    assert Path("a.tar").stat().st_size == len(shard)
    server.script = lambda r: r.reply_in_ranges(Path("a.tar").read_bytes(), {"ETag": '"new"'})
    with pytest.raises(sureload.OutageError, match="has changed"):
        list(loader)


def test_two_versions_of_a_large_file_are_not_joined(serve):
    def changing(request):
        old = sum("a.bin" in path for path, _ in server.requests) == 1
        if request.headers["If-Match"] == '"True"':
            return request.reply(412)
        return request.reply_in_ranges(LARGE if old else LARGE[::-1], {"ETag": f'"{old}"'})

    server = serve(Scripted(changing))
    assert fetch(server) == LARGE[::-1]


@pytest.mark.parametrize(("piece", "arrives"), [(200_000, True), (10, False)])
def test_a_slow_download_times_out_only_if_it_trickles(serve, piece, arrives):
    def slowly(request):
        if request.command == "HEAD":
            return request.reply(200)
        request.reply(200, {"Content-Length": 4_000_000})
        for _ in range(20):
            request.wfile.write(bytes(piece))
            time.sleep(0.1)
        return None

    server, io = serve(Scripted(slowly)), {"timeout": 1, "retries": 0}
    if arrives:
        assert fetch(server, io=io) == bytes(4_000_000)
    else:
        with pytest.raises(sureload.BadSample, match="not read within"):
            fetch(server, io=io)


def test_a_forbidden_file_is_missing_while_others_answer(serve):
    server = serve(
        Scripted(lambda r: r.reply_in_ranges(b"3") if "good" in r.path else r.reply(403))
    )
    spec = {"root": server.url, "fields": {"y": {"path": "{n}.cls"}}}
    loader = sureload.Loader(spec, samples=[{"n": "absent"}, {"n": "good"}], policy="skip")
    assert len(list(loader)) == 1
    assert loader.stats.reasons == {"missing": 1}


def without_length(cuts, head):
    """Ends each body by closing, after as many bytes as the next of `cuts` says."""

    def script(request):
        if request.command == "HEAD":
            return request.reply(head, body=CONTENT)
        request.close_connection = True
        return request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + CONTENT[: next(cuts, None)])

    return Scripted(script)


@pytest.mark.parametrize("head", [200, 403, 501])
@pytest.mark.parametrize("cuts", [[], [1000], [0], [1000, 2000, 3000]], ids=str)
def test_a_cut_body_of_no_stated_length_is_fetched_again(serve, head, cuts):
    cuts = iter(cuts)
    assert fetch(serve(without_length(cuts, head)), io={"backoff": 0.001, "retries": 3}) == CONTENT
    assert next(cuts, None) is None


@pytest.mark.parametrize(("head", "cuts"), [(200, [1000]), (501, [1000, 2000, 3000])])
def test_one_that_is_always_cut_is_rejected(serve, head, cuts):
    with pytest.raises(sureload.BadSample, match="cut short") as caught:
        fetch(serve(without_length(itertools.cycle(cuts), head)), io={"backoff": 0.001})
    assert caught.value.reason == "unreadable"
