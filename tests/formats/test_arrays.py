import gzip
import struct
from pathlib import Path

import h5py
import nibabel
import numpy as np
import psutil
import pytest
import safetensors.numpy
import safetensors.torch
import sureload
import torch
from decoding import NUMBERS, SEEDS, check, decode, flip_each_bit, noise, pick, refusal, same


def any_shape(rng, least_rank=0):
    return tuple(int(size) for size in rng.integers(1, 12, rng.integers(least_rank, 5)))


@pytest.mark.parametrize("seed", range(3 * len(SEEDS)))
def test_hdf5(seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(pick(rng, *NUMBERS, "?", "c8", "c16")).newbyteorder(pick(rng, "<", ">"))
    values = noise(rng, any_shape(rng), dtype)
    options = {}
    if values.ndim > 0 and pick(rng, True, True, False):
        options = {
            "chunks": tuple(int(rng.integers(size // 3 + 1, size + 1)) for size in values.shape),
            "compression": pick(rng, None, "gzip", "gzip", "lzf"),
            "shuffle": pick(rng, False, True),
            "fletcher32": pick(rng, False, True),
            "maxshape": pick(rng, None, (None, *values.shape[1:])),
        }
        if dtype.kind in "iu" and not options["fletcher32"] and pick(rng, False, False, True):
            options["scaleoffset"], values = 0, values % 100
    layout = {
        "libver": pick(rng, "earliest", ("v108", "v108"), ("v110", "v110")),
        "userblock_size": pick(rng, None, 1024),
    }
    key = pick(rng, "depth", "/scan/größe 1")
    with h5py.File("a.h5", "w", **layout) as file:
        file["note"] = "text"
        stored = file.create_dataset(
            key, values.shape, dtype, fillvalue=pick(rng, None, np.ones((), dtype)), **options
        )
        part = slice(len(values) // 2) if values.ndim > 0 and seed % 5 == 0 else ()
        stored[part] = values[part]
    with h5py.File("a.h5") as file:
        expected = file[key][...]
    same(decode("a.h5", key=key), expected)
    if seed % 6 == 0:
        check("a.h5", expected, key=key)


def test_hdf5_says_what_it_cannot_give():
    with h5py.File("other.h5", "w") as file:
        file["only"] = [1, 2]
    with h5py.File("a.h5", "w") as file:
        file["depth"], file["note"] = np.ones(3), "text"
        file["records"] = np.zeros(2, "i4,f4")
        file["near"], file["far"] = h5py.SoftLink("/depth"), h5py.ExternalLink("other.h5", "only")
        file.create_dataset("outside", (4,), "u1", external=[("other.h5", 0, 4)])
        file.create_dataset("huge", (10**6, 10**6), "f8", chunks=(10, 10))
    same(decode("other.h5"), np.array([1, 2]))
    same(decode("a.h5", key="near"), np.ones(3))
    for key in ("", "note", "records", "far", "outside"):
        assert refusal("a.h5", **({"key": key} if key else {})).reason == "unsupported"
    assert refusal("a.h5", key="huge").reason == "too_large"
    error = refusal("a.h5", key="dept")
    assert (error.reason, 'did you mean "depth"' in str(error)) == ("missing", True)


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_flipped_bit_in_a_checked_chunk_is_rejected(options):
    with h5py.File("a.h5", "w") as file:
        chunk = file.create_dataset(
            "x", data=np.arange(5000.0), chunks=1000, **options
        ).id.get_chunk_info(2)
    data = bytearray(Path("a.h5").read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 4
    Path("a.h5").write_bytes(data)
    assert refusal("a.h5").reason == "corrupt"


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_damage_to_a_datasets_header_is_no_crash(compression):
    options = {"compression": compression, "chunks": (10, 10)} if compression else {}
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset(
            "x", data=np.arange(600, dtype="i2").reshape(20, 30), **options
        )
        header = h5py.h5o.get_info(stored.id).addr
    assert flip_each_bit("a.h5", range(header, header + 200), key="x") > 0.2


def test_a_chunk_that_the_index_has_lost_is_not_filled_in():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=np.arange(1.0, 4097), chunks=1024)
    data = Path("a.h5").read_bytes()
    first, moved = (struct.pack("<IIQ", 8192, 0, start) for start in (0, 1024))
    assert data.count(first) == 1
    Path("a.h5").write_bytes(data.replace(first, moved))
    with h5py.File("a.h5") as file:
        assert file["x"][0] == 0
    assert refusal("a.h5").reason == "corrupt"


def test_hdf5_on_many_threads():
    for i in range(64):
        with h5py.File(f"{i:02}.h5", "w") as file:
            for key, compression in (("a", "gzip"), ("b", "lzf")):
                file.create_dataset(key, data=np.full((50, 50), i), compression=compression)
    spec = {"root": ".", "fields": {key: {"path": "{n}.h5", "key": key} for key in "ab"}}
    [batch] = sureload.Loader(spec, 64, threads=8, policy="fail", log=None)
    for key in "ab":
        same(batch[key], np.broadcast_to(np.arange(64)[:, None, None], (64, 50, 50)))


@pytest.mark.parametrize("seed", SEEDS)
def test_safetensors(seed):
    rng = np.random.default_rng(seed)
    arrays = {
        f"t.{i}": noise(rng, pick(rng, any_shape(rng), (0, 3)), pick(rng, *NUMBERS, "?"))
        for i in range(3)
    }
    safetensors.numpy.save_file(arrays, "a.safetensors", pick(rng, None, {"by": "me"}))
    read = safetensors.numpy.load_file("a.safetensors")
    same(decode("a.safetensors", key="t.0"), read["t.0"])
    check("a.safetensors", read["t.1"], key="t.1")


def test_a_safetensors_file_whose_header_length_spells_gzip():
    header = b'{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}'.ljust(0x088B1F)
    Path("a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"ab")
    assert Path("a.safetensors").read_bytes()[:3] == gzip.compress(b"")[:3]
    same(decode("a.safetensors", key="a"), safetensors.numpy.load_file("a.safetensors")["a"])


def test_an_npz_that_holds_the_signature_of_hdf5_is_still_an_npz():
    signature = b"\x89HDF\r\n\x1a\n"
    values = np.frombuffer(signature * 200, np.uint8)
    for shift in range(8):
        np.savez("a.npz", a=np.roll(values, shift))
        if Path("a.npz").read_bytes()[512:520] == signature:
            break
    assert Path("a.npz").read_bytes()[512:520] == signature
    same(decode("a.npz"), np.load("a.npz")["a"])


def test_one_tensor_of_a_big_safetensors_file_is_read_alone():
    tensors = {
        "big": torch.ones(1 << 20),
        "small": torch.arange(5.0),
        "f8": torch.ones(2, dtype=torch.float8_e5m2),
    }
    safetensors.torch.save_file(tensors, "a.safetensors")
    spec = {"root": ".", "fields": {"x": {"path": "{n}.safetensors", "key": "small"}}}
    before = psutil.Process().io_counters().read_chars
    [batch] = sureload.Loader(spec, log=None)
    assert psutil.Process().io_counters().read_chars - before < 1 << 20
    same(batch["x"][0], tensors["small"])
    assert refusal("a.safetensors", key="f8").reason == "unsupported"


@pytest.mark.parametrize("seed", SEEDS)
def test_nifti(seed):
    rng = np.random.default_rng(seed)
    kind = pick(rng, nibabel.Nifti1Image, nibabel.Nifti2Image)
    dtype = pick(rng, *(code for code in NUMBERS if code != "f2"), "c8", "c16")
    header = kind.header_class(endianness=pick(rng, "<", ">"))
    if seed % 4 == 0:
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a note"))
    # The writer scales floats to fit an integer type.
    scaled = dtype in ("u1", "i2", "i4") and pick(rng, False, True, True)
    name = pick(rng, "a.nii", "a.nii.gz")
    values = noise(rng, any_shape(rng, 1), "f8" if scaled else dtype)
    nibabel.save(kind(values, np.eye(4), header, dtype=dtype), name)
    check(name, np.asanyarray(nibabel.load(name, mmap=False).dataobj))


def test_nifti_colours_are_the_last_axis():
    values = noise(np.random.default_rng(0), (4, 5, 6, 3), "u1")
    records = values.view([(name, "u1") for name in "RGB"])[..., 0]
    nibabel.save(nibabel.Nifti1Image(records, np.eye(4)), "a.nii")
    check("a.nii", values)
    Path("b.nii.gz").write_bytes(gzip.compress(Path("a.nii").read_bytes()))
    assert refusal("b.nii.gz", limits={"decoded_bytes": 300}).reason == "too_large"


def test_check_passes_files_with_text_among_their_arrays(cli):
    Path("data").mkdir()
    np.savez("data/a.npz", x=np.ones(3), name=np.array("scene-1"))
    with h5py.File("data/a.h5", "w") as file:
        file["x"], file["name"] = np.ones(3), "scene-1"
    cli("check", "data")
    with h5py.File("data/a.h5", "a") as file:
        file["x"][1] = np.nan
    assert "non_finite" in cli("check", "data", status=1).stdout
