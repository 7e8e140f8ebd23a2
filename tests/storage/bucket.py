"""A stand-in for S3 that answers as AWS documents it, and has botocore check each signature."""

import re
import threading
import urllib.parse

import botocore.auth
import botocore.awsrequest
import botocore.credentials
from servers import KEY, SECRET, Server

FIELDS = {"y": {"path": "{n}.cls"}}


def rows(count):
    return [{"n": f"{n:04}"} for n in range(count)]


def refuse(request, status, code, headers=None):
    body = f"<?xml version='1.0'?><Error><Code>{code}</Code></Error>"
    request.reply(status, headers, body.encode())


def signature_by_botocore(request, secret):
    scope, names = re.search(
        r"Credential=(\S+), SignedHeaders=(\S+),", request.headers["Authorization"]
    ).groups()
    key, _, region, *_ = scope.split("/")
    headers = {name: request.headers[name] for name in names.split(";")}
    signed = botocore.awsrequest.AWSRequest(
        request.command, f"http://{headers['host']}{request.path}", headers
    )
    signed.context["timestamp"] = headers["x-amz-date"]
    signer = botocore.auth.S3SigV4Auth(botocore.credentials.Credentials(key, secret), "s3", region)
    text = signer.string_to_sign(signed, signer.canonical_request(signed))
    return signer.signature(text, signed)


class Bucket(Server):
    """Holds 0000.cls and so on. `first` may answer a request instead, and then returns true."""

    def __init__(self, count):
        super().__init__()
        self.objects = {f"{n:04}.cls": b"%d" % n for n in range(count)}
        self.secrets = {KEY: SECRET}
        self.region, self.may_list = "us-east-1", True
        self.first = lambda request: False
        self.requests = []
        self.lock = threading.Lock()

    def answer(self, request):
        self.requests.append((request.path, request.headers))
        if self.first(request):
            return None
        login = re.search(r"Credential=(.+?)/\d+/(.+?)/", request.headers["Authorization"] or "")
        if not login:
            return refuse(request, 403, "AccessDenied")
        if login[2] != self.region:
            return refuse(request, 301, "PermanentRedirect", {"x-amz-bucket-region": self.region})
        if not (secret := self.secrets.get(login[1])):
            return refuse(request, 400, "ExpiredToken")
        signed = request.headers["Authorization"]
        unsigned = [n for n in request.headers if n.startswith("x-amz-") and n not in signed]
        if unsigned or not signed.endswith(signature_by_botocore(request, secret)):
            return refuse(request, 403, "SignatureDoesNotMatch")
        key = urllib.parse.unquote(request.path).removeprefix("/data").lstrip("/")
        if key in self.objects:
            return request.reply_in_ranges(self.objects[key])
        if not self.may_list:
            return refuse(request, 403, "AccessDenied")
        if "list-type" not in key:
            return refuse(request, 404, "NoSuchKey")
        keys = "".join(f"<Contents><Key>{name}</Key></Contents>" for name in self.objects)
        return request.reply(200, body=f"<ListBucketResult>{keys}</ListBucketResult>".encode())
