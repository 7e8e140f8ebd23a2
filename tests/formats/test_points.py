from pathlib import Path

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from decoding import NUMBERS, SEEDS, check, decode, flip_each_bit, kept, noise, pick, refusal, same
from real_formats import ONE_THREAD

PLY_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]


def write_las(name, rng, form, count, extra=()):
    header = laspy.LasHeader(point_format=form)
    header.scales, header.offsets = [0.01, 0.001, 0.25], rng.normal(0, 1e5, 3)
    header.add_extra_dims(list(extra))
    cloud = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(count, header=header))
    records = cloud.points.array
    for column in records.dtype.names:
        records[column] = noise(rng, records[column].shape, records[column].dtype)
    for axis in "XYZ":
        records[axis] = rng.integers(-9999, 9999, count)
    cloud.write(name, laz_backend=ONE_THREAD)
    return laspy.read(name, laz_backend=ONE_THREAD)


@pytest.mark.parametrize("seed", SEEDS)
def test_las_and_laz(seed):
    rng = np.random.default_rng(seed)
    extra = [
        laspy.ExtraBytesParams("own", pick(rng, *(code for code in NUMBERS if code != "f2"))),
        laspy.ExtraBytesParams("normal", "3f4"),
        laspy.ExtraBytesParams("height", "i2", scales=np.array([0.1]), offsets=np.array([5.0])),
    ]
    name = "a.laz" if seed % 4 else "a.las"
    cloud = write_las(name, rng, seed % 11, pick(rng, 1, 40, 300), extra[: rng.integers(4)])
    for column in cloud.point_format.dimension_names:
        same(decode(name, key=column), np.column_stack([np.asarray(cloud[column])]))
    same(decode(name), cloud.xyz)
    check(name, np.column_stack([cloud.xyz, cloud.intensity]), key="x,y,z,intensity")


@pytest.mark.parametrize("form", [1, 6])
def test_damage_in_any_chunk_of_a_laz_file_is_rejected(form):
    cloud = write_las("a.laz", np.random.default_rng(0), form, 70_000)
    same(decode("a.laz"), cloud.xyz)
    assert refusal("a.laz", limits={"decoded_bytes": 10**6}).reason == "too_large"
    whole = Path("a.laz").read_bytes()
    for share in (0.02, 0.73):
        data = bytearray(whole)
        at = int(share * len(data))
        data[at : at + 4096] = bytes(4096)
        Path("a.laz").write_bytes(data)
        assert refusal("a.laz").reason in ("corrupt", "suspect")


@pytest.mark.parametrize("form", [1, 6])
def test_damage_to_the_settings_of_laz_is_no_crash(form):
    write_las("a.laz", np.random.default_rng(0), form, 40)
    record = Path("a.laz").read_bytes().index(b"laszip encoded")
    assert flip_each_bit("a.laz", range(record + 52, record + 100)) > 0.2


def test_a_las_file_that_was_never_closed_is_suspect():
    write_las("a.las", np.random.default_rng(0), 1, 50)
    data = bytearray(Path("a.las").read_bytes())
    data[107:111] = bytes(4)
    Path("a.las").write_bytes(data)
    assert kept("a.las").shape == (0, 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_ply(seed):
    rng = np.random.default_rng(seed)
    types = {
        name: pick(rng, *PLY_TYPES) for name in rng.permutation(["x", "y", "z", "red"]).tolist()
    }
    lists = [("views", "O")] if seed % 4 == 0 else []
    vertices = np.zeros(rng.integers(1, 9), [*lists, *types.items()])
    for name, dtype in types.items():
        vertices[name] = noise(rng, len(vertices), dtype)
    for row in vertices if lists else ():
        row["views"] = np.arange(rng.integers(1, 4), dtype="i4")
    faces = np.array([([0, 1, 2],), ([2, 1, 0],)], [("vertex_indices", "i4", 3)])
    elements = [
        plyfile.PlyElement.describe(vertices, "vertex"),
        plyfile.PlyElement.describe(faces, "face"),
    ]
    # plyfile writes the numbers beside a list in this machine's byte order, whatever it is told.
    order = "=" if lists else pick(rng, "<", ">")
    plyfile.PlyData(
        pick(rng, elements, elements[:1], elements[::-1]), pick(rng, False, True), order, ["a note"]
    ).write("a.ply")
    read = plyfile.PlyData.read("a.ply", mmap=False)["vertex"]
    same(decode("a.ply"), np.column_stack([read[name] for name in "xyz"]))
    check("a.ply", np.column_stack([read["red"], read["x"]]), key="red, x")


@pytest.mark.parametrize("seed", SEEDS)
def test_pcd(seed):
    rng = np.random.default_rng(seed)
    names = ("x", "y", "z", "ring")
    types = [
        np.dtype(code).type for code in ("f4", "f4", pick(rng, "f4", "f8"), pick(rng, *PLY_TYPES))
    ]
    count = pick(rng, 2, 9, 200)
    columns = [np.resize(noise(rng, 5, dtype), count) for dtype in types]
    encoding = pick(
        rng, pypcd4.Encoding.ASCII, pypcd4.Encoding.BINARY, pypcd4.Encoding.BINARY_COMPRESSED
    )
    pypcd4.PointCloud.from_points(columns, names, types).save("a.pcd", encoding)
    read = pypcd4.PointCloud.from_path("a.pcd").pc_data
    same(decode("a.pcd"), np.column_stack([read[name] for name in "xyz"]))
    check("a.pcd", np.column_stack([read["ring"], read["z"]]), key="ring,z")


PCD = "FIELDS x y z id\nSIZE 4 4 4 8\nTYPE F F F U\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii\n"


def test_columns_are_never_rounded_or_shifted_silently():
    Path("a.pcd").write_text(f"{PCD}1 2 nan {2**63 + 1}\n4 5 6 7\n")
    same(decode("a.pcd", key="id"), np.array([[2**63 + 1], [7]], "u8"))
    assert refusal("a.pcd", key="x,id").reason == "overflow"
    error = refusal("a.pcd", key="x,idd")
    assert (error.reason, 'did you mean "id"' in str(error)) == ("missing", True)
    Path("a.pcd").write_text(f"{PCD}1 2 3\n4 5 6 7 8\n")
    assert refusal("a.pcd").reason == "corrupt"
    Path("a.pcd").write_text(PCD.replace("WIDTH", "COUNT 1 1 0 1\nWIDTH") + "1 2 3\n4 5 6\n")
    assert refusal("a.pcd").reason == "corrupt"
    for rest in ("", "\n8 9 10 11\n"):
        Path("a.pcd").write_text(f"{PCD}0 1 2 3\n4 5 6 7{rest}")
        same(kept("a.pcd"), np.array([[0, 1, 2], [4, 5, 6]], "f4"))


@pytest.mark.parametrize("top_byte", [0x01, 0x20, 0xF3])
def test_a_laz_count_of_chunks_that_cannot_fit_is_rejected(top_byte):
    write_las("a.laz", np.random.default_rng(0), 3, 500)
    data = bytearray(Path("a.laz").read_bytes())
    points = int.from_bytes(data[96:100], "little")
    data[int.from_bytes(data[points : points + 8], "little") + 7] = top_byte
    Path("a.laz").write_bytes(data)
    error = refusal("a.laz")
    assert (error.reason, "more chunks" in str(error)) == ("corrupt", True)
