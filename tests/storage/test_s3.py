import concurrent.futures
import itertools
from pathlib import Path

import boto3
import botocore.config
import pytest
import sureload
import yaml
from packing import FIELDS, files_in, pack_drive, samples
from servers import KEY, SECRET, Proxy

PREFIXES = (f"set {n}+x" for n in itertools.count())


@pytest.fixture
def s3(seaweed, serve, monkeypatch):
    """A proxy that can make faults, before the real server. Its `put` gives a new root."""
    proxy = serve(Proxy(seaweed))
    for name, value in {
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "ENDPOINT_URL": proxy.url,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    config = botocore.config.Config(region_name="us-east-1", retries={"max_attempts": 10})
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{seaweed}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=config,
    )
    if not client.list_buckets()["Buckets"]:
        client.create_bucket(Bucket="data")

    def put(files):
        prefix = next(PREFIXES)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda name: client.put_object(
                        Bucket="data", Key=f"{prefix}/{name}", Body=files[name]
                    ),
                    files,
                )
            )
        return f"s3://data/{prefix}"

    proxy.put = put
    return proxy


def labels(root, **options):
    spec = {"root": root, "fields": FIELDS, "io": {"backoff": 0.001}}
    return [
        label
        for batch in sureload.Loader(spec, 20, policy="skip", **options)
        for label in batch["y"].tolist()
    ]


def digests(cli, write_spec, drive, **storage):
    spec = yaml.safe_load(drive.read_text()) | storage
    spec["fields"]["rgb"] |= {"role": "none", "transform": [{"random_resized_crop": 32}, "hflip"]}
    lines = cli("load", write_spec(**spec), "--batch-size", 8, "--shuffle", "--json").lines
    assert sum(sum(line["replaced"]) for line in lines) >= 6
    return [line["digest"] for line in lines]


def test_files_shards_and_http_give_the_same_batches(drive, web, cli, write_spec):
    pack_drive("shards")
    expected = digests(cli, write_spec, drive)
    assert digests(cli, write_spec, drive, root="shards", shards="drive-*.tar") == expected
    assert digests(cli, write_spec, drive, root=web.url + "/data") == expected
    assert (
        digests(cli, write_spec, drive, root=web.url + "/shards/", shards="drive-{000..002}.tar")
        == expected
    )


def test_s3_gives_the_same_batches_too(drive, s3, cli, write_spec):
    pack_drive("shards")
    loose, packed = s3.put(files_in("data")), s3.put(files_in("shards"))
    for manifest in ({}, {"manifest": "other"}):
        if manifest:
            cli(
                "index",
                write_spec(
                    **yaml.safe_load(drive.read_text())
                    | manifest
                    | {"root": packed, "shards": "*.tar"}
                ),
                status=1,
            )
        expected = digests(cli, write_spec, drive, **manifest)
        assert digests(cli, write_spec, drive, root=loose, **manifest) == expected
        assert digests(cli, write_spec, drive, root=packed, shards="*.tar", **manifest) == expected
    assert "{folder}/rgb/{name}.jpg" in cli("infer", loose).stdout
    assert "Checked 599 files" in cli("check", loose, status=1).stdout


def test_a_listing_of_several_pages_with_odd_keys(s3):
    root = s3.put(samples(range(520), "a b+c&<é>%20="))
    s3.faults = {"continuation-token": [503, "short"]}
    assert labels(root) == list(range(520))
    assert s3.faults == {"continuation-token": []}


def test_faults_on_the_way_are_retried(s3):
    root = s3.put(samples(range(6)))
    s3.faults = {f"000{n}.bin": [fault] for n, fault in enumerate([429, 500, "reset", "short"])}
    assert labels(root, samples=[{"n": f"{n:04}"} for n in range(7)]) == list(range(6))
    events = sorted(
        (r["path"], r["event"], r["reason"]) for r in sureload.read_log() if "reason" in r
    )
    assert events == [
        *((f"000{n}.bin", "recovered", "unreadable") for n in range(4)),
        ("0006.bin", "rejected", "missing"),
    ]


def test_credentials_come_from_the_usual_files(s3, monkeypatch):
    root = s3.put(samples([1]))
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}")
    with pytest.raises(sureload.OutageError, match="no credentials were found"):
        labels(root)
    Path(".aws").mkdir()
    keys = "[default]\naws_access_key_id = other\n"
    keys += f"[work]\n; ours\naws_access_key_id={KEY}\naws_secret_access_key = "
    Path(".aws/credentials").write_text(keys + SECRET)
    Path("aws-config").write_text("[profile work]\nregion = eu-north-1\n")
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert labels(root) == [1]
    assert "/eu-north-1/s3/aws4_request" in s3.requests[-1][1]["Authorization"]

    # A run goes on with keys that were renewed after its start.
    Path(".aws/credentials").write_text(keys + "expired")
    s3.faults = {"list-type": [(200, {}, b"<ListBucketResult/>")]}
    dataset = sureload.Dataset({"root": root, "fields": FIELDS}, samples=[{"n": "0001"}])
    Path(".aws/credentials").write_text(keys + SECRET)
    assert dataset[0]["y"] == 1
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(sureload.SpecError, match="AWS_PROFILE is absent"):
        labels(root)


def test_a_refused_login_stops_the_run_and_no_secret_is_shown(s3, monkeypatch, cli, write_spec):
    spec = write_spec(root=s3.put(samples(range(3))), fields=FIELDS, io={"backoff": 0})
    echo = f"<Error><Code>ExpiredToken</Code><Message>{KEY} {SECRET}</Message></Error>".encode()
    s3.faults = {"0001.bin": [(500, {}, echo)] * 2, "0002.cls": [None, *[(400, {}, echo)] * 9]}
    said = [cli("load", spec, "--epochs", 3, "--policy", "skip", status=2).stderr]
    assert "status 400 ExpiredToken" in said[-1]
    assert "0002.cls" in said[-1]
    assert "NoSuchBucket" in cli("check", "s3://absent", status=2).stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "wrong")
    said.append(cli("load", spec, status=2).stderr)
    assert "status 403 SignatureDoesNotMatch" in said[-1]
    monkeypatch.setenv("AWS_SESSION_TOKEN", "test-token")
    said.append(cli("load", spec, status=2).stderr)
    assert "x-amz-security-token" in s3.requests[-1][1]["Authorization"]
    s3.stop()
    said.append(cli("load", spec, status=2).stderr)
    assert "cannot list" in said[-1]
    everything = "".join(said) + "".join(
        path.read_text() for path in Path("sureload-logs").iterdir()
    )
    assert not any(secret in everything for secret in (KEY, SECRET, "test-token", s3.url[7:]))
