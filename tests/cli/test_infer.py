import gzip
import json
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import real_formats
import sureload
import tifffile
import yaml
from medical_files import write_dicom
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
    ) == (4, "table", "list")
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
            {"image": "train/{folder}/{name}.jpg", "label": "{folder}"},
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
        "rgb": {"path": "rgb/{name}.jpg", "role": "image"},
        "masks": {"path": "masks/{name}.png", "color": "stored", "role": "mask"},
        "lidar": {
            "path": "lidar/{name}.bin",
            "format": "raw",
            "dtype": "float32",
            "columns": 5,
            "collate": "concat",
            "role": "points",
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
    assert "# Left out, since only one file read has them: 7\n" in text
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


def passes_with_its_suggestions(cli, text):
    assert "# check:" in text
    Path("strict.yaml").write_text(text.replace("# check:", "check:"))
    return cli("check", "strict.yaml").returncode == 0


def test_openpcdets_kitti(infer, cli):
    label = b"Car 0.00 0 -1.58 587.01 173.33 614.12 200.12 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"
    for split in ("training", "testing"):
        write(split + "/image_2/{:06}.png", photo)
        write(
            split + "/velodyne/{:06}.bin",
            lambda i: (
                RNG.normal([9, 0, -1, 0.5], [i + 1, 5, 0.1, 0.1], (100 + i, 4))
                .astype("f4")
                .tobytes()
            ),
        )
        write(
            split + "/calib/{:06}.txt",
            lambda _: b"P0: 1 0 0 0 0 1 0 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\n",
        )
    write("training/label_2/{:06}.txt", lambda i: label * (i % 3))
    write("training/planes/{:06}.txt", lambda _: b"# Plane\nWidth 4\nHeight 1\n0 -1 0 1.65\n")
    write("ImageSets/train.txt", lambda _: b"000000\n", 1)
    write("gt_database/{}_Car_0.bin", lambda _: np.ones((9, 4), "f4").tobytes(), 70)
    fields, text = infer()
    endings = {
        "image_2": "png",
        "velodyne": "bin",
        "calib": "txt",
        "label_2": "txt",
        "planes": "txt",
    }
    assert paths(fields) == {
        name: f"training/{name}/{{name}}.{ending}" for name, ending in endings.items()
    }
    assert [fields[name]["format"] for name in ("calib", "planes", "label_2")] == [
        "text",
        "text",
        "table",
    ]
    assert (fields["label_2"]["columns"], fields["label_2"]["names"][:2]) == (15, ["Car", "Van"])
    assert passes_with_its_suggestions(cli, text)


def test_carla_garage(infer, cli):
    makers = {
        "rgb/{:04}.jpg": photo,
        "semantics/{:04}.png": lambda i: mask(i) + (i == 3),
        "depth/{:04}.png": lambda i: photo(i)[..., 0],
        "bev_semantics/{:04}.png": lambda i: mask(i)[:16, :16],
        "boxes/{:04}.json.gz": lambda _: gzip.compress(b'[{"class": "car"}]'),
        "measurements/{:04}.json.gz": lambda i: gzip.compress(b'{"speed": %d}' % i),
    }
    for route in ("Accident/Town01_0", "Accident/Town02_0", "Merge/Town01_1"):
        for pattern, make in makers.items():
            write(f"{route}/{pattern}", make)
        write(route + "/results.json.gz", lambda _: gzip.compress(b"{}"), 1)
        Path("data", route, "lidar").mkdir()
        for i in range(12):
            real_formats.write_las(Path("data", route, f"lidar/{i:04}.laz"), i)
    fields, text = infer()
    assert paths(fields) == {
        pattern.split("/")[0]: "{folder}/{folder2}/" + pattern.replace("{:04}", "{name}")
        for pattern in [*makers, "lidar/{:04}.laz"]
    }
    assert "format" not in fields["lidar"]
    assert "shape: [H, W]" in text
    assert passes_with_its_suggestions(cli, text)


def test_hdf5_and_tiff_bands_are_drafted(infer, cli):
    Path("data").mkdir()
    for i in range(6):
        with h5py.File(f"data/{i}.h5", "w") as file:
            file["rgb"], file["scan/depth"], file["note"] = photo(i), RNG.random((24, 32)), "text"
        tifffile.imwrite(
            f"data/{i}.tif",
            np.ones((8, 8, 6), "u2"),
            photometric="minisblack",
            planarconfig="contig",
        )
    fields, text = infer()
    assert [field.get("key") or field["color"] for field in fields.values()] == [
        "stored",
        "rgb",
        "scan/depth",
    ]
    assert passes_with_its_suggestions(cli, text)


@pytest.mark.parametrize("header", [b"~TenBin~", b"MYFORMAT"])
def test_numbers_after_a_header_are_not_raw(infer, header):
    write("{}.ten", lambda _: header + RNG.normal(size=800).tobytes())
    assert infer()[0]["ten"]["format"] == "bytes"


@pytest.mark.parametrize("ending", ["exr", "jp2", "dcm"])
def test_layers_bands_and_scans_are_drafted_as_stored_images(cli, ending):
    Path("data").mkdir()
    bands = np.random.default_rng(0).integers(0, 4000, (3, 20, 30, 5), "u2")
    for number, pixels in enumerate(bands):
        path = f"data/{number}.{ending}"
        if ending == "exr":
            OpenEXR.File({}, {f"pass.{i}": pixels[..., i].astype("f4") for i in range(5)}).write(
                path
            )
        elif ending == "jp2":
            Path(path).write_bytes(imagecodecs.jpeg2k_encode(pixels, planar=False))
        else:
            write_dicom(path, pixels[None, ..., 0].copy())
    draft = cli("infer", "data").stdout
    assert "role: image" in draft
    Path("spec.yaml").write_text(draft)
    (batch,) = sureload.Loader("spec.yaml", 3, log=None)
    (values,) = batch.values()
    np.testing.assert_array_equal(values, bands[..., 0] if ending == "dcm" else bands)
