"""Sizes and addresses in HDF5's headers, which have no checksums."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from decoding import decode, refusal, same

VALUES = np.arange(1, 1201, dtype="u2").reshape(30, 40)


def replace(old, new):
    data = Path("a.h5").read_bytes()
    assert data.count(old) == 1
    Path("a.h5").write_bytes(data.replace(old, new))


@pytest.mark.parametrize("chunks", [None, (10, 20)])
@pytest.mark.parametrize("rows", [30 + 1024, 30 + 2**28, 14])
def test_a_damaged_count_of_rows_is_rejected(cli, chunks, rows):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=VALUES, chunks=chunks)
    replace(struct.pack("<4Q", 30, 40, 30, 40), struct.pack("<4Q", rows, 40, 30, 40))
    assert refusal("a.h5").reason == "corrupt"
    assert "a.h5" in cli("check", ".", status=1).stdout


def test_rows_that_were_never_written_hold_the_fill_value():
    with h5py.File("a.h5", "w") as file:
        grown = file.create_dataset(
            "x", data=VALUES, chunks=(10, 20), maxshape=(None, 40), fillvalue=7
        )
        grown.resize(300, 0)
        expected = grown[:]
    same(decode("a.h5"), expected)


def test_damage_to_one_dataset_spares_the_others():
    with h5py.File("a.h5", "w") as file:
        file["good/x"] = VALUES
        file.create_dataset("bad", data=VALUES[:20], chunks=(5, 20))
        file["way"] = h5py.SoftLink("/good")
        file["loop"] = h5py.SoftLink("/loop")
    same(decode("a.h5", key="/way//./x"), VALUES)
    assert refusal("a.h5", key="loop").reason == "missing"
    replace(b"TREE\1\0\x08\0", b"TREE\1\0\x08\x10")
    same(decode("a.h5", key="way/x"), VALUES)
    error = refusal("a.h5", key="bad")
    assert (error.reason, "too many entries" in str(error)) == ("corrupt", True)


@pytest.mark.parametrize("libver", ["earliest", ("v108", "v108"), ("v110", "v110")], ids=str)
@pytest.mark.parametrize("options", [{}, {"track_order": True}, {"userblock_size": 1024}], ids=str)
def test_a_file_with_every_kind_of_object_is_sound(cli, libver, options):
    record = np.dtype([("name", "S5"), ("box", "f4", (2, 2)), ("pose", [("t", "i8"), ("x", "u1")])])
    with h5py.File("a.h5", "w", libver=libver, **options) as file:
        file["type"] = np.dtype("u2")
        file.create_dataset("x", data=VALUES, dtype=file["type"], chunks=(1, 2), fillvalue=3)
        for number in range(300):
            file[f"many/{number}"] = number
            file["x"].attrs[f"note{number}"] = "n" * number
        file["records"], file["text"], file["none"] = np.zeros(3, record), "abc", h5py.Empty("f")
        file.create_dataset("texts", (4,), h5py.string_dtype(), chunks=(2,), fillvalue=b"?")
        file.create_dataset("lists", (4,), h5py.vlen_dtype("i4"), chunks=(2,))
        file.create_dataset("places", (4,), h5py.ref_dtype, chunks=(2,))
        file.create_dataset("colour", (4,), h5py.enum_dtype({"RED": 0, "GREEN": 7}, "i1"))
        file.create_dataset("blob", data=np.void(b"abc"))
        file.create_dataset("outside", (4,), "u1", external=[("b.bin", 0, 2), ("c.bin", 0, 2)])
        file["far/away"] = h5py.ExternalLink("b.h5", "x")
        del file["many/7"], file["x"].attrs["note9"]
    same(decode("a.h5", key="x"), VALUES)
    same(decode("a.h5", key="many/299"), np.int64(299))
    for key in "records", "texts", "lists", "places", "outside", "far/away/x":
        assert refusal("a.h5", key=key).reason == "unsupported"
    assert "none rejected" in cli("check", ".").stdout


@pytest.mark.parametrize("shape", [(8,), (3, 5), (30, 40), (5000,), (2, 9000)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_the_settings_that_libhdf5_gives_its_own_filters_pass(shape, dtype):
    values = np.resize(VALUES % 100, shape).astype(dtype)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("szip", data=values, chunks=shape, compression="szip")
        file.create_dataset("scaled", data=values, chunks=shape, scaleoffset=0)
    for key in "szip", "scaled":
        same(decode("a.h5", key=key), values)
