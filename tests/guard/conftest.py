import shutil

import pytest
import sureload


@pytest.fixture
def faults():
    """Gives the log's records of faults since the last call."""

    def read():
        records = [record for record in sureload.read_log() if "reason" in record]
        shutil.rmtree("sureload-logs")
        return records

    return read
