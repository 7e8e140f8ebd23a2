"""What the tests of each format share."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import sureload

SEEDS = range(int(os.environ.get("SURELOAD_FORMAT_SEEDS", "16")))
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
NUMBERS = [*INTEGERS, "f2", "f4", "f8"]


def dataset(path, limits=None, policy=None, **field):
    field = {"path": str(path), "check": {"finite": False}} | field
    spec = {"root": ".", "fields": {"x": field}, "limits": limits or {}, "io": {"retries": 0}}
    return sureload.Dataset(spec, policy=policy)


def decode(path, **options):
    return dataset(path, **options)[0]["x"]


def refusal(path, **options):
    with pytest.raises(sureload.BadSample) as caught:
        decode(path, **options)
    return caught.value


def kept(path, **options):
    """What a suspect file gives under the rule that its message names."""
    error = refusal(path, **options)
    assert (error.reason, "action: keep" in str(error)) == ("suspect", True), error
    return decode(path, policy={"rules": [{"reason": "suspect", "action": "keep"}]}, **options)


def same(ours, theirs):
    theirs = np.asarray(theirs)
    np.testing.assert_array_equal(ours, theirs.astype(theirs.dtype.newbyteorder("=")), strict=True)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def noise(rng, shape, dtype):
    """Values from the type's whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), True)
        return np.asarray(values, dtype)
    values = rng.normal(0, 100, shape)
    return np.asarray(values + 1j * values / 3 if dtype.kind == "c" else values, dtype)


def flip_each_bit(path, places, **field):
    """No flipped bit may take the process down. Gives the share of them that is rejected."""
    whole, rejected = Path(path).read_bytes(), 0
    for place, bit in itertools.product(places, range(8)):
        data = bytearray(whole)
        data[place] ^= 1 << bit
        Path(path).write_bytes(data)
        try:
            decode(path, limits={"decoded_bytes": 1 << 22}, **field)
        except sureload.BadSample:
            rejected += 1
    return rejected / (8 * len(places))


def zero_a_page(path, share=0.5):
    """Blanks 4 KiB, as a crash leaves them. `share` says how far into the file."""
    data = bytearray(Path(path).read_bytes())
    start = int(share * (len(data) - 4096))
    assert len(data) > 8192
    assert any(data[start : start + 4096])
    data[start : start + 4096] = bytes(4096)
    Path(path).write_bytes(data)


def check(path, expected, **field):
    """The file gives `expected`. Cut at any byte, it is rejected or still gives that."""
    samples = dataset(path, **field)
    same(samples[0]["x"], expected)
    whole = Path(path).read_bytes()
    cuts = range(len(whole))
    if len(whole) > 400:
        some = np.random.default_rng(len(whole)).choice(len(whole), 300, replace=False)
        cuts = sorted({*cuts[:50], *some, *cuts[-50:]})
    rejected = 0
    for cut in reversed(cuts):
        os.truncate(path, cut)
        try:
            # A new Dataset has no checksum of the whole file to go by.
            same(decode(path, **field), expected)
        except sureload.BadSample as error:
            assert Path(path).name in str(error)
            rejected += 1
    assert rejected > 0
    Path(path).write_bytes(whole)
