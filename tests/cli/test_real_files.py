import csv
import random
import shutil

import pytest

POINTS = {"format": "raw", "dtype": "float32", "columns": 4}


def test_every_real_folder_passes(cli, real):
    folders = [f for f in real.iterdir() if f.is_dir() and f.name not in ("damaged", "pngsuite")]
    assert len(folders) >= 10
    for folder in folders:
        assert cli("check", folder, "--json").lines == []
    assert "6 files could only be read" in cli("check", real / "kitti").stdout


def test_pngsuite(cli, real):
    rejected = {line["path"] for line in cli("check", real / "pngsuite", "--json", status=1).lines}
    names = {path.name for path in (real / "pngsuite").glob("*.png")}
    assert rejected == {name for name in names if name.startswith("x")}
    assert (len(names - rejected), len(rejected)) == (161, 14)


def test_damaged_files_get_their_verdicts(cli, real, write_spec):
    with (real / "damaged.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == len(list((real / "damaged").iterdir()))
    for row in rows:
        field = {"path": row["file"]}
        if row["file"].endswith((".bin", ".zst")):
            field |= POINTS | {"check": {"range": [-1000, 1000]}}
        if row["file"].endswith(".npz"):
            field["key"] = "a"
        spec = write_spec(root=real / "damaged", fields={"x": field})
        lines = cli("check", spec, "--json", status=None).lines
        assert (lines[0]["reason"] if lines else "ok") in row["verdict"].split("|"), (row, lines)
        for words in ("HTML page", "Git LFS pointer", "all zeros"):
            assert words not in row["note"] or words in lines[0]["message"]


def shapes(cli, spec, batch_size):
    lines = cli("load", spec, "--batch-size", batch_size, "--policy", "fail", "--json").lines
    return [line["shapes"] for line in lines]


def test_kitti_frames(cli, real, write_spec):
    fields = {
        "image": {"path": "image_2/{frame}.png", "collate": "pad"},
        "scan": {"path": "velodyne/{frame}.bin", "collate": "concat", **POINTS},
        "labels": {"path": "label_2/{frame}.txt", "format": "text"},
    }
    (batch,) = shapes(cli, write_spec(root=real / "kitti", fields=fields), 3)
    assert batch["image"] == [3, 375, 1242, 3]
    assert batch["scan"] == [(1846144 + 1924288 + 2030256) // 16, 4]
    assert batch["labels"] == [[87], [565], [164]]


def test_nuscenes_sample(cli, real, write_spec):
    root = real / "nuscenes"
    fields = {
        "cameras": {"paths": [p.relative_to(root) for p in sorted(root.glob("CAM*/*"))]},
        "sweep": {"path": "LIDAR_TOP/{name}.pcd.bin", **POINTS, "columns": 5},
    }
    assert shapes(cli, write_spec(root=root, fields=fields), 1) == [
        {"cameras": [1, 6, 900, 1600, 3], "sweep": [1, 34688, 5]}
    ]


def test_voc_pairs(cli, real, write_spec):
    check = {"shape": ["H", "W"], "values": ["0..20", 255]}
    fields = {
        "image": {"path": "image/{n}.jpg", "check": {"shape": ["H", "W", 3]}},
        "mask": {"path": "mask/{n}.png", "color": "stored", "check": check},
    }
    assert len(shapes(cli, write_spec(root=real / "voc", fields=fields), 1)) == 3


def test_imagenet_folder(cli, real, write_spec):
    fields = {"image": {"path": "{c}/{n}.JPEG", "collate": "list"}, "label": {"class": "{c}"}}
    batches = shapes(cli, write_spec(root=real / "imagenet", fields=fields), 50)
    assert [batch["label"] for batch in batches] == [[50]] * 4
    assert {shape[2] for batch in batches for shape in batch["image"]} == {3}


@pytest.mark.parametrize("folder", ["imagenet", "kitti", "npy", "nuscenes"])
def test_a_flipped_bit_in_each_file_is_caught(cli, real, tmp_path, folder):
    data = shutil.copytree(real / folder, tmp_path / "data", copy_function=shutil.copyfile)
    cli("index", data, "--manifest", "m")
    files = [path for path in data.rglob("*") if path.is_file()]
    rng = random.Random(0)
    for path in files:
        content = bytearray(path.read_bytes())
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
    lines = cli("check", data, "--manifest", "m", "--json", status=1).lines
    assert [line["reason"] for line in lines] == ["checksum"] * len(files)
