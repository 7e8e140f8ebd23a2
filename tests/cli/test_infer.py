import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

RNG = np.random.default_rng(0)


def write(pattern, make, count=12):
    for i in range(count):
        path = Path("data", pattern.format(i))
        path.parent.mkdir(parents=True, exist_ok=True)
        value = make(i)
        if isinstance(value, bytes):
            path.write_bytes(value)
        elif isinstance(value, dict):
            np.savez(path, **value)
        else:
            np.save(path, value) if path.suffix == ".npy" else Image.fromarray(value).save(path)


def photo(_):
    return RNG.integers(0, 256, (24, 32, 3), np.uint8)


def mask(_):
    return RNG.integers(0, 3, (24, 32), np.uint8)


@pytest.fixture
def infer(cli):
    def run(folder="data", policy="fail"):
        text = cli("infer", folder).stdout
        Path("spec.yaml").write_text(text)
        cli("load", "spec.yaml", "--policy", policy, "--batch-size", 3)
        return yaml.safe_load(text)["fields"], text

    return run


def paths(fields):
    return {name: field.get("path", field.get("class")) for name, field in fields.items()}


def test_real_folders_load_unedited(real, infer):
    kitti, voc, nyu, imagenet = (
        infer(real / name)[0] for name in ("kitti", "voc", "nyu", "imagenet")
    )
    assert (
        kitti["velodyne"]["columns"],
        kitti["label_2"]["format"],
        kitti["image_2"]["collate"],
    ) == (4, "text", "list")
    assert voc["mask"]["color"] == nyu["depth"]["color"] == "stored"
    assert paths(imagenet) == {"image": "{folder}/{name}.JPEG", "label": "{folder}"}
    assert infer(real / "nuscenes/LIDAR_TOP")[0]["bin"]["columns"] == 5


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (["cat/{}.jpg", "dog/{}.jpg"], {"image": "{folder}/{name}.jpg", "label": "{folder}"}),
        (["cat/{}.jpg", "dog/d{}.jpeg"], {"image": "{folder}/{name}.{ext}", "label": "{folder}"}),
        (
            ["mask/a{}.jpg", "no_mask/b{}.jpg"],
            {"image": "{folder}/{name}.jpg", "label": "{folder}"},
        ),
        (
            ["train/a/{}.jpg", "train/b/{}.jpg", "val/a/{}.jpg"],
            {"image": "{split}/{folder}/{name}.jpg", "label": "{folder}"},
        ),
        (["left/{}.png", "right/{}.png"], {"left": "left/{name}.png", "right": "right/{name}.png"}),
        (["a/{}.jpg", "b/{}.png"], {"a": "a/{name}.jpg", "b": "b/{name}.png"}),
        (["{}.png", "{}_mask.png"], {"image": "{name}.png", "mask": "{name}_mask.png"}),
        (["rgb_{}.png", "depth_{}.png"], {"rgb": "rgb_{name}.png", "depth": "depth_{name}.png"}),
        (["cat.{}.jpg", "dog.{}.jpg"], {"image": "{name}.jpg"}),
        (
            [
                "img/ulm/ulm_{}_leftImg8bit.png",
                "gt/ulm/ulm_{}_ids.png",
                "img/bonn/bonn_{}_leftImg8bit.png",
                "gt/bonn/bonn_{}_ids.png",
            ],
            {
                "img_leftimg8bit": "img/{folder}/{name}_leftImg8bit.png",
                "gt": "gt/{folder}/{name}_ids.png",
            },
        ),
        (['{{odd}}: "x"/{}.jpg'], {"image": '{{odd}}: "x"/{name}.jpg'}),
    ],
)
def test_layouts(infer, layout, expected):
    for pattern in layout:
        write(pattern, photo)
    assert paths(infer()[0]) == expected


def test_a_bad_minority_does_not_sway_it(infer):
    def cloud(i):
        points = RNG.uniform([-50, -50, -2, 0, 0], [50, 50, 2, 1, 31], (400, 5)).astype("f4")
        return {0: b"<html>", 1: points.tobytes()[:-4], 2: (points * 1e6).tobytes()}.get(
            i, points.tobytes()
        )

    write("rgb/{}.jpg", lambda i: {0: b"", 1: photo(i)[:9]}.get(i, photo(i)), 30)
    write("masks/{}.png", lambda i: photo(i) if i == 0 else mask(i), 29)
    write("lidar/{}.bin", cloud, 30)
    write("masks/stray{}.jpg", photo, 1)
    write("README{}.md", lambda i: b"text", 1)
    fields, text = infer(policy="replace")
    assert fields == {
        "rgb": {"path": "rgb/{name}.jpg"},
        "masks": {"path": "masks/{name}.png", "color": "stored"},
        "lidar": {
            "path": "lidar/{name}.bin",
            "format": "raw",
            "dtype": "float32",
            "columns": 5,
            "collate": "concat",
        },
    }
    for remark in (
        "columns: 5  # guess",
        '# check: {range: {"0": [-60, 60]',
        "# check: {values: [0, 1, 2], shape: [H, W]}",
        "Absent from 1 sample",
        "2 other files",
    ):
        assert remark in text


def test_arrays_and_text(infer):
    write("{}.npz", lambda i: {"boxes": np.ones((i, 4)), "speed": np.full(2, np.nan)})
    write("{}.json", lambda i: json.dumps({"steer": i}).encode())
    write("{}.dat", lambda i: RNG.uniform([0, 9, -5], [1, 10, -4], (50 + i, 3)).tobytes())
    write("{}.laz", lambda i: RNG.bytes(999))
    fields, text = infer()
    assert (fields["npz_boxes"]["collate"], fields["npz_speed"]["check"]) == (
        "concat",
        {"finite": False},
    )
    assert (fields["dat"]["dtype"], fields["dat"]["columns"], fields["laz"]["format"]) == (
        "float64",
        3,
        "bytes",
    )
    assert "one of: steer" in text


def test_suggestions_hold_when_they_are_turned_on(drive, cli):
    text = cli("infer", "data").stdout
    Path("spec.yaml").write_text(text.replace("# check:", "check:").replace("# group:", "group:"))
    reasons = sorted(
        record["reason"] for record in cli("check", "spec.yaml", "--json", status=1).lines
    )
    assert reasons == [
        "missing",
        "non_finite",
        "truncated",
        "truncated",
        "values",
        "wrong_format",
        "wrong_format",
    ]


def test_nothing_to_infer_from(cli):
    Path("data").mkdir()
    assert "holds no files" in cli("infer", "data", status=2).stderr
    assert "no such folder" in cli("infer", "absent", status=2).stderr
