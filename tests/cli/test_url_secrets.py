"""No login and no query of a URL reaches a log, or what is made of one."""

from pathlib import Path

import numpy as np
import pytest
import sureload
from made_up_logs import fault, start, stop, write_log

SECRET = "hunter" + "2"
URL = f"https://me:{SECRET}@host.invalid/3.png?Signature={SECRET}&Expires=9"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"403 for url: {URL}", "403 for url: https://***@host.invalid/3.png?***"),
        ("open('http://h:80/a?hunter2').", "open('http://h:80/a?***')."),
        ("with url: /a.png?sig=hunter2 (Caused by x)", "with url: /a.png?*** (Caused by x)"),
        ("s3://KEY:hun/ter2@bucket/a", "s3://***@bucket/a"),
        ("postgresql://me:hun@ter2@db/a\nnext", "postgresql://***@db/a\nnext"),
        ("/work/https:/me:hunter2@h/a?t=hunter2", "/work/https:/***@h/a?***"),
        ("https://h/my file.png?sig=hunter2", "https://h/my file.png?***"),
        ("https://h/a?name=UTF-8''a&sig=hunter2", "https://h/a?***"),
        ("https://h/#token=hunter2", "https://h/#***"),
        ("['ftp://a:hunter2@h/1','ftp://a:hunter2@h/2']", "['ftp://***@h/1','ftp://***@h/2']"),
        ("is https://h:8080/icon@2x.png there? ask me@example.org", None),
        ("is it mounted at http://h/data?", None),
    ],
)
def test_a_message_loses_only_its_secrets(text, expected):
    write_log("a", start(), fault("x", message=text))
    assert sureload.read_log("logs")[1]["message"] == (expected or text)


def test_a_local_name_that_looks_like_a_query_stays(cli):
    write_log("a", start(), fault("img/a@b.jpg?width=300"))
    assert cli("log", "logs", "--exclude-list").stdout == "img/a@b.jpg?width=300\n"


@pytest.mark.parametrize("flag", ["--all", "--json", "--csv", "--exclude-list"])
def test_an_older_log_is_shown_without_them(cli, flag):
    also = [{"path": URL + "2", "reason": "empty", "message": URL}]
    faults = fault(URL, message=URL, traceback=URL, also=also), fault(None, name=URL, files=[URL])
    write_log("a", start(manifest=URL, loader="torch"), *faults, stop(message=URL))
    done = cli("log", "logs", flag, "--html", "report.html")
    assert "host.invalid/3.png" in done.stdout
    assert SECRET not in done.stdout + done.stderr + Path("report.html").read_text()


def test_neither_loader_writes_or_prints_them(caplog, points):
    from sureload.torch import DataLoader

    class Remote:
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return fetch({"p": index})

    def fetch(sample, rng=None):
        if np.max(sample["p"]) == 3:
            raise OSError(f"403 Client Error: Forbidden for url: {URL}")
        return sample

    for make in (
        lambda policy: DataLoader(Remote(), policy=policy),
        lambda policy: sureload.Loader(points(8), map=fetch, policy=policy),
    ):
        list(make("skip"))
        with pytest.raises(sureload.PolicyError) as raised:
            list(make("fail"))
        assert SECRET not in str(raised.value)
    logs = [path.read_text() for path in Path("sureload-logs").iterdir()]
    assert [text.count("https://***@host.invalid/3.png?***") > 1 for text in logs] == [True] * 4
    assert "host.invalid" in caplog.text
    assert SECRET not in caplog.text + "".join(logs)
