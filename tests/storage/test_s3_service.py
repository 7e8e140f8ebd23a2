"""Throttling, logins and addressing, against a stand-in that follows AWS's documentation."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import botocore.retries.standard
import botocore.session
import pytest
import sureload
import torch
from bucket import FIELDS, Bucket, refuse, rows
from servers import KEY, SECRET, Scripted

SPEC = {"root": "s3://data", "fields": FIELDS}


@pytest.fixture
def bucket(serve, monkeypatch):
    server = serve(Bucket(300))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    return server


@pytest.fixture(params=["with botocore", "without"])
def load(request, write_spec, build):
    """Runs the command over the whole bucket. Gives what it printed."""
    python = [sys.executable, "-m", "sureload"]
    command = python if request.param == "with botocore" else [build / "bin/sureload"]

    def run(status=0, **spec):
        arguments = ["load", write_spec(**SPEC | spec), "--batch-size=50", "--policy=fail"]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=100)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def epoch(size=32, samples=None, **spec):
    with sureload.Loader(SPEC | spec, size, samples=samples, policy="skip") as loader:
        return [label for batch in loader for label in batch["y"].tolist()], loader.stats


def slow_down(request):
    refuse(request, 503, "SlowDown")
    return True


def test_throttling_of_two_requests_in_five_costs_no_sample(bucket):
    rng = random.Random(0)
    bucket.first = lambda request: rng.random() < 0.4 and slow_down(request)
    labels, stats = epoch(io={"backoff": 0.005})
    assert (labels, stats.rejected) == (list(range(300)), 0)
    assert stats.recovered > 60


@pytest.mark.slow
def test_503_for_longer_than_all_timeouts_costs_no_sample(bucket):
    began = []

    def outage(request):
        if "0100" in request.path and not began:
            began.append(time.monotonic())
        return began and time.monotonic() < began[0] + 3 and slow_down(request)

    bucket.first = outage
    labels, stats = epoch(io={"timeout": 1, "retries": 1, "backoff": 0.005})
    assert (labels, stats.rejected) == (list(range(300)), 0)
    assert time.monotonic() > began[0] + 3
    assert len(bucket.requests) < 300 + 64 * 16


def test_fewer_requests_go_out_at_once_while_throttled(bucket):
    running, widths = [], []

    def at_most_six(request):
        with bucket.lock:
            running.append(request)
            widths.append(width := len(running))
        time.sleep(0.02)
        with bucket.lock:
            running.remove(request)
        return width > 6 and slow_down(request)

    bucket.first = at_most_six
    assert epoch(150, rows(300))[0] == list(range(300))
    assert max(widths) > 6
    assert sum(width > 6 for width in widths) < 300


def test_closing_a_loader_ends_its_retries(bucket):
    loader = sureload.Loader(SPEC | {"io": {"backoff": 0.001}}, samples=rows(300))
    bucket.first = lambda request: "0000" not in request.path and slow_down(request)
    next(iter(loader))
    while len(bucket.requests) < 12:
        time.sleep(0.01)
    loader.close()
    sent = len(bucket.requests)
    time.sleep(1)
    # A request that was on its way may still arrive, but none follows it.
    late = [path for path, *_ in bucket.requests[sent:]]
    assert len(late) == len(set(late))


@pytest.mark.parametrize("absent", [0, 7])
def test_a_denied_key_is_missing_while_others_answer(bucket, absent):
    bucket.may_list = False
    del bucket.objects[f"{absent:04}.cls"]
    labels, stats = epoch(1, rows(20))
    assert (len(labels), stats.reasons) == (19, {"missing": 1})
    (record,) = [record for record in sureload.read_log() if "reason" in record]
    assert "403" in record["message"]


def test_denial_of_every_key_stops_the_run(bucket):
    bucket.may_list = False
    bucket.objects.clear()
    with pytest.raises(sureload.OutageError, match=r"403 AccessDenied.*requester_pays"):
        epoch(1, rows(20))
    assert not [record for record in sureload.read_log() if "reason" in record]


@pytest.fixture
def rotating(bucket, monkeypatch):
    """Keys that a process gives. Calling it has the present ones expire."""
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}")
    Path("aws-config").write_text(f"[default]\ncredential_process = cat {Path('keys').resolve()}\n")

    def rotate():
        key = f"key{time.monotonic_ns()}"
        keys = {"AccessKeyId": key, "SecretAccessKey": key[::-1], "SessionToken": "t/+=" + key}
        Path("keys").write_text(
            json.dumps({"Version": 1, "Expiration": "2099-01-01T00:00:00Z"} | keys)
        )
        bucket.secrets = {key: key[::-1]}

    rotate()
    return rotate


def test_keys_that_expire_in_an_epoch_are_renewed_by_their_process(bucket, rotating):
    labels = []
    with sureload.Loader(SPEC, 10, policy="fail") as loader:
        for step, batch in enumerate(loader):
            labels += batch["y"].tolist()
            if step in (3, 15):
                rotating()
    assert labels == list(range(300))
    assert len({headers["x-amz-security-token"] for _, headers in bucket.requests}) == 3


def test_forked_workers_renew_keys_too(bucket, rotating):
    dataset = sureload.Dataset(SPEC, samples=rows(20))
    rotating()
    batches = torch.utils.data.DataLoader(
        dataset, 4, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert torch.cat([batch["y"] for batch in batches]).tolist() == list(range(20))


def test_a_loader_keeps_its_endpoint_when_another_is_set(bucket, serve, monkeypatch):
    bucket.may_list = False
    del bucket.objects["0001.cls"]
    dataset = sureload.Dataset(SPEC, samples=rows(3))
    other = serve(Bucket(3))
    monkeypatch.setenv("AWS_ENDPOINT_URL", other.url)
    bucket.secrets["second"] = SECRET
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")
    with pytest.raises(sureload.BadSample, match="403"):
        dataset[1]
    assert not other.requests


def test_a_login_that_fails_says_why(bucket, rotating):
    Path("keys").unlink()
    with pytest.raises(sureload.OutageError, match=r"botocore cannot log in.*No such file"):
        epoch()


def test_a_role_is_assumed_with_a_web_identity(bucket, serve, monkeypatch):
    def assume(request):
        asked = request.rfile.read(int(request.headers["Content-Length"]))
        keys = f"<AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>"
        keys += "<SessionToken>t</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>"
        name = "AssumeRoleWithWebIdentity"
        body = f"<{name}Result><Credentials>{keys}</Credentials></{name}Result>"
        body = f"<{name}Response>{body}</{name}Response>"
        request.reply(200 if b"made-up" in asked else 403, body=body.encode())

    Path("identity").write_text("made-up")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", serve(Scripted(assume)).url)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", os.path.abspath("identity"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/reader")
    assert epoch(8, rows(8))[0] == list(range(8))


def test_signatures_are_botocores_for_any_key(bucket):
    rng = random.Random(0)
    names = [
        "".join(rng.choices("aZ0 +%&=?#~*'(é雪:;,@$", k=rng.randint(1, 90))) for _ in range(99)
    ]
    names = [f"x{name}x" for name in names]
    bucket.objects = {f"{name}.cls": b"1" for name in names}
    assert epoch(33, [{"n": name} for name in names])[0] == [1] * 99


def test_the_buckets_region_is_followed(bucket, load):
    bucket.region = "eu-north-1"
    assert "300 delivered" in load()
    assert sum("us-east-1" in headers["Authorization"] for _, headers in bucket.requests) == 1


def test_a_wrong_clock_is_named(bucket, load):
    bucket.first = lambda request: refuse(request, 403, "RequestTimeTooSkewed") or True
    assert "clock" in load(2)


def test_the_requester_pays_only_if_the_spec_says_so(bucket, load):
    def charge(request):
        unpaid = request.headers["x-amz-request-payer"] != "requester"
        return unpaid and (refuse(request, 403, "AccessDenied") or True)

    bucket.first = charge
    assert "io.requester_pays" in load(2)
    assert "300 delivered" in load(io={"requester_pays": True})


def test_virtual_hosted_addressing(bucket, load, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://localhost:{bucket.server_port}")
    Path("aws-config").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    assert "300 delivered" in load()
    assert {headers["Host"] for _, headers in bucket.requests} == {
        f"data.localhost:{bucket.server_port}"
    }
    assert not [path for path, _ in bucket.requests if path.startswith("/data")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        "services = x\n[services x]\ns3 =\n  endpoint_url = {0}\nsts =\n  endpoint_url = {1}\n",
        "services = x\nendpoint_url = {1}\n[services x]\ns3 =\n  endpoint_url = {0}\n",
        "services = x\nendpoint_url = {0}\n[services x]\nsts =\n endpoint_url = {1}\ns3 =\n a=b",
    ],
)
def test_the_endpoint_is_the_one_that_botocore_takes(bucket, load, config, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    Path("aws-config").write_text("[default]\n" + config.format(bucket.url, "http://127.0.0.1:1"))
    client = botocore.session.Session().create_client("s3", "us-east-1")
    assert client.meta.endpoint_url == bucket.url
    assert "300 delivered" in load()


@pytest.mark.parametrize("status", [400, 403])
def test_all_that_botocore_takes_for_throttling_is_tried_again(bucket, status):
    codes = [
        *botocore.retries.standard.ThrottledRetryableChecker._THROTTLED_ERROR_CODES,
        *botocore.retries.standard.TransientRetryableChecker._TRANSIENT_ERROR_CODES,
    ]
    left = {f"/data/{n:04}.cls": code for n, code in enumerate(codes)}

    def throttle(request):
        code = left.pop(request.path, None)
        return code and (refuse(request, status, code) or True)

    bucket.first = throttle
    labels, stats = epoch(io={"backoff": 0.001})
    assert (labels, stats.rejected, stats.recovered, left) == (list(range(300)), 0, len(codes), {})


def test_a_redirect_that_names_no_region_has_the_bucket_asked_for_it(bucket):
    bucket.region, redirected = "eu-west-1", []

    def redirect(request):
        if request.command == "HEAD" or bucket.region in request.headers["Authorization"]:
            return False
        redirected.append(request.path)
        return refuse(request, 307, "TemporaryRedirect") or True

    bucket.first = redirect
    assert (epoch()[0], len(redirected)) == (list(range(300)), 1)


def test_a_redirect_within_the_region_is_followed_and_no_other_host_gets_the_login(bucket, serve):
    other = serve(Scripted(lambda request: request.reply_in_ranges(b"7")))
    targets = {
        "/data/0007.cls": f"{other.url}/copy?X-Amz-Signature=1",
        "/data/0008.cls": f"{bucket.url}/data/new",
        "/data/0009.cls": f"{other.url}/bare",
    }
    bucket.objects["new"] = b"8"

    def redirect(request):
        target = targets.get(request.path)
        return target and (refuse(request, 307, "TemporaryRedirect", {"Location": target}) or True)

    bucket.first = redirect
    assert epoch(samples=rows(10))[0] == [*range(9), 7]
    assert {path for path, _ in other.requests} == {"/copy?X-Amz-Signature=1", "/bare"}
    assert not any("Authorization" in headers for _, headers in other.requests)
