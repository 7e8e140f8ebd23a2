import fcntl
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
import sureload
import torch
from packing import FIELDS, pack, samples, unpack
from servers import Files


@pytest.fixture
def spec(web, cli, write_spec):
    unpack("data", samples(range(40)))
    cli("index", write_spec(root="data", manifest="m", fields=FIELDS))
    return {"root": web.url + "/data", "manifest": "m", "fields": FIELDS, "io": {"backoff": 0.001}}


def labels(spec, **options):
    batches = list(sureload.Loader(spec, 4, policy="skip", **options))
    assert all((batch["p"] == batch["y"][:, None]).all() for batch in batches)
    return [label for batch in batches for label in batch["y"].tolist()]


def events():
    return [(r["event"], r["reason"], r["path"]) for r in sureload.read_log() if "reason" in r]


def test_connections_are_kept_alive(spec, web):
    assert labels(spec | {"io": {"concurrency": 3}}) == list(range(40))
    assert len(web.requests) > 80
    assert len(web.connections) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (500, "unreadable"),
        (503, "unreadable"),
        ("reset", "unreadable"),
        ("short", "unreadable"),
        ("garble", "checksum"),
        ("hang", "timeout"),
        ((206, {"Content-Range": "bytes 4-7/1200"}, b"abcd"), "unreadable"),
    ],
)
def test_a_passing_fault_is_recovered(spec, web, fault, reason):
    web.faults = {"0007.bin": [fault]}
    spec["io"]["timeout"] = 2
    assert labels(spec) == list(range(40))
    assert (web.faults, events()) == ({"0007.bin": []}, [("recovered", reason, "0007.bin")])
    assert [h["Cache-Control"] for path, h, _ in web.requests if "0007.bin" in path][:2] == [
        None,
        "no-cache",
    ]


@pytest.mark.parametrize(("fault", "read"), [(503, ""), ("garble", " on read 2")])
def test_the_warning_numbers_only_a_later_read(spec, web, caplog, fault, read):
    web.faults = {"0007.bin": [fault]}
    assert labels(spec) == list(range(40))
    assert f"recovered 0007{read}; at first" in caplog.text


def test_retry_after_is_waited_out(spec, web):
    web.faults = {"0007.bin": [429]}
    assert labels(spec) == list(range(40))
    first, second, *_ = (time for path, _, time in web.requests if "0007.bin" in path)
    assert second - first >= 1


def test_one_bad_file_costs_one_sample(spec, web):
    Path("data/0003.bin").unlink()
    web.faults = {"0005.bin": [400] * 99}
    assert len(labels(spec)) == 38
    assert events() == [("rejected", "missing", "0003.bin"), ("rejected", "unreadable", "0005.bin")]


@pytest.mark.parametrize(
    ("outage", "message"),
    [
        (lambda web: web.stop(), "is it still up"),
        (lambda web: web.faults.update({"/": [503] * 9999}), "answered 503"),
        (lambda web: web.faults.update({"/": [401] * 9999}), "refused access"),
        (lambda web: web.faults.update({"/": [403] * 9999}), "refused access"),
        (lambda web: web.faults.update({"0030.bin": [500] * 9999}), "0030.bin has failed"),
        # All at once: halfway through a deletion, some files are missing from a root that is there.
        (lambda web: Path("data").rename("elsewhere"), "is gone"),
    ],
)
def test_an_outage_stops_the_run_and_blames_no_sample(spec, web, outage, message):
    spec["io"]["patience"] = 0.3
    batches = iter(sureload.Loader(spec, policy={"on_bad": "skip", "budget": "none"}))
    next(batches)
    outage(web)
    with pytest.raises(sureload.OutageError, match=message) as raised:
        list(batches)
    assert ("exclude it" in str(raised.value)) == ("0030.bin" in message)
    assert [event for event in events() if event[0] == "rejected"] == []


def test_it_needs_a_manifest_or_a_table(spec, cli, write_spec):
    assert "80 files" in cli("check", write_spec(**spec)).stdout
    del spec["manifest"]
    with pytest.raises(sureload.SpecError, match="cannot be listed"):
        labels(spec)
    unpack("data", samples([1], "a b+%#?é/") | {"empty": b"", "large": bytes(range(256)) * 80_000})
    assert labels(spec, samples=[{"n": "a b+%#?é/0001"}]) == [1]
    dataset = sureload.Dataset(
        spec | {"fields": {"x": {"path": "{n}", "format": "bytes"}}},
        samples=[{"n": "empty"}, {"n": "large"}],
    )
    assert [sample["x"] for sample in dataset] == [b"", Path("data/large").read_bytes()]


def test_members_come_by_range_requests(spec, web, cli, write_spec, serve, tmp_path):
    pack("shards/0.tar", samples(range(40)))
    spec |= {"root": web.url + "/shards", "shards": "{0..0}.tar"}
    cli("index", write_spec(**spec))
    web.requests.clear()
    assert labels(spec) == list(range(40))
    spans = [headers["Range"][6:].split("-") for path, headers, _ in web.requests if ".tar" in path]
    assert {int(last) - int(first) + 1 for first, last in spans} == {2, 3, 1200}
    assert labels(spec | {"shards": "*.tar"}, samples=[{"n": "0007"}]) == [7]
    plain = serve(Files(tmp_path, ranges=False))
    with pytest.raises(sureload.OutageError, match="ignores range requests"):
        labels(spec | {"root": plain.url + "/shards"})
    assert labels(spec | {"root": plain.url + "/data", "shards": None}) == list(range(40))


def test_tls_is_verified(spec, serve, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server = Files(tmp_path)
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    secure = spec | {"root": f"https://127.0.0.1:{serve(server).server_port}/data"}
    with pytest.raises(sureload.OutageError, match="certificate cannot be verified"):
        labels(secure)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert labels(secure) == list(range(40))
    with pytest.raises(sureload.OutageError, match="certificate cannot be verified"):
        labels(secure | {"root": secure["root"].replace("127.0.0.1", "localhost")})


@pytest.mark.parametrize(
    "root",
    [
        "http://me:hunter2@127.0.0.1:1/",
        "http://127.0.0.1:1/?token=hunter2",
        "s3://key:hunter2@bucket",
    ],
)
def test_a_login_in_the_root_is_refused_unrepeated(root, cli, write_spec):
    for target in (write_spec(root=root, fields=FIELDS), root):
        message = cli("check", target, status=2).stderr
        assert "must hold no login" in message
        assert "hunter2" not in message


def test_forked_workers_make_connections_of_their_own(spec):
    dataset = sureload.Dataset(spec)
    assert dataset[0]["y"] == 0
    batches = torch.utils.data.DataLoader(
        dataset, 4, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert torch.cat([batch["y"] for batch in batches]).tolist() == list(range(40))
    assert dataset[39]["y"] == 39


def copies():
    return list(Path("cache").glob("*/*/*"))


def test_the_cache_spares_requests_and_is_verified(spec, web):
    spec["cache"] = {"path": "cache", "bytes": "1MiB"}
    # With no manifest, only the cache's own checksum can tell.
    unverified = spec | {"manifest": None, "io": {"retries": 0}}
    loader = sureload.Loader(unverified, 4, samples=[{"n": f"{n:04}"} for n in range(40)])
    assert len(list(loader)) == 10
    web.requests.clear()
    damaged = max(copies(), key=lambda path: path.stat().st_size)
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"!")
    for _ in range(2):
        assert [y for batch in loader for y in batch["y"].tolist()] == list(range(40))
    assert sum(path.endswith((".bin", ".cls")) for path, _, _ in web.requests) == 1
    (record,) = [r for r in sureload.read_log() if "reason" in r]
    assert (record["event"], "damaged copy in the cache" in record["message"]) == (
        "recovered",
        True,
    )


def test_bad_bytes_do_not_stay_in_the_cache(spec, web):
    web.faults = {"0007.bin": ["garble"]}
    spec["cache"] = {"path": "cache", "bytes": "1MiB"}
    assert labels(spec) == labels(spec) == list(range(40))
    assert events() == [("recovered", "checksum", "0007.bin")]


def test_the_cache_keeps_only_what_passed(spec):
    Path("data/0003.bin").write_bytes(b"\xff" * 1200)
    spec |= {"cache": {"path": "cache", "bytes": "1MiB"}, "manifest": None}
    assert len(labels(spec, samples=[{"n": f"{n:04}"} for n in range(40)])) == 39
    assert len(copies()) == 2 * 39


@pytest.mark.slow
def test_a_rank_that_stops_while_it_makes_room_holds_up_no_other(spec, caplog):
    # No read may time out, although the server shares this process's pauses.
    spec |= {"cache": {"path": "cache", "bytes": "1MiB"}, "io": {"timeout": 5}}
    loader = sureload.Loader(spec, 4, policy="fail")
    with open("cache/sureload-cache-1/used", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert [y for batch in loader for y in batch["y"].tolist()] == list(range(40))
        assert caplog.text.count("did not answer") == 1
        assert copies() == events() == []
    for _ in range(200):
        if len(list(loader)) == 10 and len(copies()) == 80:
            break
    assert len(copies()) == 80


def test_a_loader_closes_while_its_cache_hangs(spec):
    spec |= {"cache": {"path": "cache", "bytes": "1MiB"}, "io": {"timeout": 1}}
    loader = sureload.Loader(spec, 4)
    with open("cache/sureload-cache-1/used", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with loader:
            assert next(iter(loader))["y"].tolist() == [0, 1, 2, 3]
        assert copies() == []


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["cache", "cache/sureload-cache-1"])
@pytest.mark.parametrize("room", [20, 200])
def test_a_cache_that_is_deleted_during_a_run_starts_anew(spec, folder, room):
    spec["cache"] = {"path": "cache", "bytes": room * 4096}
    with sureload.Loader(spec, 4, policy="fail") as loader:
        deleted = 0
        for _ in range(10):
            for step, batch in enumerate(loader):
                assert batch["y"].tolist() == list(range(4 * step, 4 * step + 4))
                deleted += Path(folder).exists()
                # The loader goes on writing, so that a folder may not be empty at its turn.
                shutil.rmtree(folder, ignore_errors=True)
        assert deleted >= 5
        assert len([*loader, *loader]) == 20
    assert events() == []
    assert 10 < len(copies()) <= room


def test_a_cache_that_cannot_start_anew_stops_the_run(spec):
    loader = sureload.Loader(spec | {"cache": {"path": "cache", "bytes": "1MiB"}}, 4)
    Path("cache").rename("moved")
    Path("cache").symlink_to("nowhere")
    with pytest.raises(sureload.OutageError, match="cannot write the cache") as raised:
        list(loader)
    assert "cache.bytes" not in str(raised.value)


def test_making_room_follows_no_link_out_of_the_cache(spec):
    unpack("mine", {"precious": b"x"})
    Path("cache/sureload-cache-1").mkdir(parents=True)
    Path("cache/sureload-cache-1/link").symlink_to("../../mine")
    assert labels(spec | {"cache": {"path": "cache", "bytes": 20 * 4096}}) == list(range(40))
    assert len(copies()) <= 21
    assert Path("mine/precious").exists()


def test_ranks_share_one_bound_on_the_cache(spec, write_spec, build):
    unpack("cache", {"mine/precious/file": b"x"})
    spec["cache"] = {"path": "cache", "bytes": 20 * 4096}
    command = [
        build / "bin/sureload",
        "load",
        write_spec(**spec),
        "--shuffle",
        "--epochs",
        "8",
        "--world-size",
        "4",
    ]
    ranks = [
        subprocess.Popen([*command, "--policy", "fail", "--rank", str(rank)]) for rank in range(4)
    ]
    assert [rank.wait() for rank in ranks] == [0] * 4
    assert events() == []
    assert 10 < len(copies()) - 1 <= 20
    assert Path("cache/mine/precious/file").exists()
