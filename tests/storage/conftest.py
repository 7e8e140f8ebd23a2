import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest
from machine import reserved_port
from servers import KEY, SECRET, Files, Proxy


@pytest.fixture(autouse=True)
def no_other_hosts(monkeypatch, tmp_path):
    """Nothing here may use this machine's own proxy, endpoint or credentials."""
    for name in list(os.environ):
        if (
            name.startswith("AWS_")
            or name.lower().endswith("_proxy")
            or name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(server):
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def web(serve, tmp_path):
    """A proxy that can make faults, before a server of the scratch folder."""
    return serve(Proxy(serve(Files(tmp_path)).server_port))


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """A real S3 server, which checks signatures. Gives its port."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed; conda-forge has it, as seaweedfs")
    folder = tmp_path_factory.mktemp("seaweed")
    user = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    reservations = contextlib.ExitStack()
    ports = {name: reservations.enter_context(reserved_port()) for name in names}
    command = [
        "weed",
        "server",
        "-dir=.",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]
    command += [
        "-s3",
        "-s3.config=users.json",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=64",
    ]
    command += [
        "-volume.max=200",
        "-volume.minFreeSpace=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (
        reservations,
        open(folder / "log", "w") as log,
        subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, env={"PATH": os.environ["PATH"]}
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while True:
                with (
                    contextlib.suppress(ConnectionRefusedError),
                    socket.create_connection(("127.0.0.1", ports["s3.port"])),
                ):
                    break
                assert server.poll() is None and time.monotonic() < deadline, (
                    folder / "log"
                ).read_text()
                time.sleep(0.1)
            yield ports["s3.port"]
        finally:
            server.kill()
