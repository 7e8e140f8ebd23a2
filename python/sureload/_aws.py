"""Finds S3 logins, regions and endpoints with botocore, for native code that asks by a pipe."""

import importlib.util
import json
import os
import threading
import urllib.parse
from typing import Any

from sureload import _native

_served: set[int] = set()
_locks: dict[int, threading.Lock] = {}
_sessions: dict[int, Any] = {}
_places: dict[int, dict[str, str]] = {}


class _Addressed(Exception):
    """Holds a request's URL, and keeps the request from being sent."""


def _locate(session: Any, bucket: str, region: str | None, endpoint: str | None) -> dict[str, str]:
    import botocore
    import botocore.config

    def stop(request: Any, **_: object) -> None:
        raise _Addressed(request.url)

    unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
    client = session.create_client("s3", region, endpoint_url=endpoint, config=unsigned)
    client.meta.events.register_first("request-created.s3", stop)
    try:
        client.head_bucket(Bucket=bucket)
    except _Addressed as addressed:
        url = str(addressed).rstrip("/")
    host = urllib.parse.urlsplit(client.meta.endpoint_url).hostname or ""
    amazons = host.endswith((".amazonaws.com", ".amazonaws.com.cn"))
    return {
        "region": client.meta.region_name.replace("aws-global", "us-east-1"),
        "endpoint": "" if amazons else client.meta.endpoint_url.rstrip("/"),
        "bucket_url": url,
    }


def _settings(source: int, bucket: str, region: str, refused: bool) -> dict[str, str]:
    import botocore.session

    # A session renews keys that say when they expire. Only a new one reads the files again.
    if refused or source not in _sessions:
        _sessions[source] = botocore.session.Session()
    session = _sessions[source]
    # The program may since have set the variables for another loader.
    if source not in _places or region not in ("", _places[source]["region"]):
        # Unlike AWS's other libraries, botocore does not read this variable.
        region = region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        place = _locate(session, bucket, region or "us-east-1", None)
        s3 = session.get_scoped_config().get("s3")
        if not place["endpoint"] and isinstance(s3, dict) and "endpoint_url" in s3:
            place = _locate(session, bucket, place["region"], s3["endpoint_url"])
        _places[source] = place
    credentials = session.get_credentials()
    keys = credentials.get_frozen_credentials()[:3] if credentials else ("", "", "")
    authorities = session.get_config_variable("ca_bundle") or os.environ.get("SSL_CERT_FILE", "")
    login = {
        name: (text or "").strip()
        for name, text in zip(("key", "secret", "token"), keys, strict=True)
    }
    return _places[source] | login | {"authorities": authorities}


def _answer(question: dict[str, Any]) -> dict[str, str] | None:
    """None leaves it to our own reader, which takes more files, or says what is wrong with them."""
    try:
        return _settings(**question)
    except Exception as error:
        kind = type(error).__name__
        if kind in ("ConfigParseError", "PartialCredentialsError", "ProfileNotFound"):
            return None
        return {"error": f"botocore cannot log in to AWS: {kind}: {error}"}


def _serve(pipe: int) -> None:
    with open(pipe, "rb") as questions:
        for line in questions:
            question = json.loads(line)
            number = question.pop("number")
            _native.answer_aws(number, json.dumps(_answer(question)))


def serve() -> None:
    """Has a thread of this process answer from now on, if botocore is installed."""
    if os.getpid() in _served or not importlib.util.find_spec("botocore"):
        return
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if os.getpid() in _served:
            return
        # A parent's sessions may hold its connections and its locks.
        _sessions.clear()
        questions, pipe = os.pipe()
        _native.ask_aws_through(pipe)
        _served.add(os.getpid())
    threading.Thread(target=_serve, args=[questions], name="sureload-aws", daemon=True).start()
