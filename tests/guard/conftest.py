import os
import shutil

import pytest
import sureload
from paged_file import PAGES


@pytest.fixture
def faults():
    """Gives the log's records of faults since the last call."""

    def read():
        records = [record for record in sureload.read_log() if "reason" in record]
        shutil.rmtree("sureload-logs")
        return records

    return read


@pytest.fixture
def pages(cli):
    """An indexed file in which each sample is one page."""
    os.mkdir("data")
    PAGES.tofile("data/pages")
    cli("index", "data", "--manifest", "manifest")
    return "data/pages"
