import subprocess

import pytest
from PIL import Image


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.slow
def test_example_builds_against_an_installed_copy(root, build, drive, tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", build, "--prefix", prefix)
    run("cmake", "-S", root / "examples/embed", "-B", "embed", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "embed")
    output = run("embed/embed", drive)
    assert "rejected town03/lidar/0003.bin: does not exist" in output
    assert "step 24:" in output
    assert output.count("images of shape 8 3 48 96\n") == 25

    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (4, 4)).save("pictures/a.bmp")
    assert "none rejected" in run(prefix / "bin/sureload", "check", "pictures")
    assert "opencv" not in run("ldd", prefix / "bin/sureload")
