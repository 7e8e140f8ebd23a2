"""Small files that ask for much. Each is refused within a cap on memory and on CPU time."""

import gzip
import io
import json
import resource
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def capped(build):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    def run(spec):
        command = [build / "bin/sureload", "check", spec, "--json", "--threads", "1"]
        return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)

    return run


def image(kind, **options):
    file = io.BytesIO()
    Image.new("RGB", (16, 16)).save(file, kind, **options)
    return file.getvalue()


def huge_png():
    whole = image("PNG")
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + whole[24:29]
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


def huge_jpeg():
    return image("JPEG").replace(b"\x08\x00\x10\x00\x10", b"\x08\xea\x60\xea\x60")


def many_scans():
    whole = image("JPEG", progressive=True)
    return whole[:-2] + whole[whole.rindex(b"\xff\xda") : -2] * 600 + whole[-2:]


def huge_npy():
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": (1 << 40,)}
    )
    return file.getvalue()


def huge_npz():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", huge_npy())
        archive.filelist[0].file_size = 3 << 30
    return file.getvalue()


def zstd_bomb():
    """A frame that states no size, of blocks that each repeat one byte 128 Ki times."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + b"\x02\x00\x10x" * 40_000 + b"\x03\x00\x10x"


FILES = {
    "png pixels": (huge_png, "auto", "limits.pixels"),
    "jpeg pixels": (huge_jpeg, "auto", "limits.pixels"),
    "bmp pixels": (
        lambda: image("BMP")[:18] + struct.pack("<ii", 60000, 60000) + image("BMP")[26:],
        "auto",
        "",
    ),
    "jpeg scans": (many_scans, "auto", "500 scans"),
    "npy size": (huge_npy, "auto", "limits.decoded_bytes"),
    "npz size": (huge_npz, "auto", "limits.decoded_bytes"),
    "gzip bomb": (lambda: gzip.compress(bytes(16 << 20)) * 200, "text", "limits.decoded_bytes"),
    "zstd bomb": (zstd_bomb, "text", "limits.decoded_bytes"),
    "json nesting": (lambda: b"[" * 1_000_000, "json", "200"),
    "json size": (
        lambda: gzip.compress(b"[" + b"[]," * 45_000_000 + b"0]", 1),
        "json",
        "a 16th of limits",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", FILES)
def test_file_is_too_large(capped, write_spec, case):
    make, kind, limit = FILES[case]
    Path("a.x").write_bytes(make())
    run = capped(write_spec(fields={"x": {"path": "{n}.x", "format": kind}}))
    assert run.returncode == 1, run.stderr
    record = json.loads(run.stdout)
    assert (record["path"], record["reason"]) == ("a.x", "too_large" if limit else "truncated")
    assert limit in record["message"]


def test_file_size(capped, write_spec):
    with open("a.x", "wb") as file:
        file.truncate(1 << 40)
    assert "limits.file_bytes" in capped(write_spec(fields={"x": {"path": "{n}.x"}})).stdout


def fields(first):
    return f"fields:\n  a: &a {first}\n" + "".join(f"  f{i}: *a\n" for i in range(5000))


SPECS = {
    "nesting": ("fields: " + "[" * 100_000, "nests too deeply"),
    "stray comma": ("{fields: {x: {path: a}}},", "a stray comma"),
    "zero byte": ('"\\0root": x', "\\x00root: unknown key"),
    "cycle": ("fields: &a {<<: *a}", "without end"),
    "merges": (
        "fields:\n  a0: &a0 {path: x}\n"
        + "".join(f"  a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 9}]}}\n" for i in range(12)),
        "a million values",
    ),
    "long text": (fields("{path: " + "x" * 1_000_000 + "}"), "a million values"),
    "spans": (fields("{path: x, transform: [{lut: {0..900000: 1}}]}"), "a million values"),
    "size": ("#" * (17 << 20), "too large to be a spec"),
    "placeholders": (
        "fields: {x: {path: '" + "".join(f"{{p{i}}}" for i in range(30)) + ".y'}}",
        "too many ways",
    ),
}


@pytest.mark.parametrize("case", SPECS)
def test_spec_is_refused(capped, case):
    text, cause = SPECS[case]
    Path("spec.yaml").write_text(text)
    Path("n" * 100).touch()
    run = capped("spec.yaml")
    assert (run.returncode, cause in run.stderr) == (2, True), run.stderr[:500]
