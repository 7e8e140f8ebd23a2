import gzip
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import sureload
from PIL import Image
from sureload.torch import DataLoader
from toy_datasets import Calls


def rejected():
    records = [r for r in sureload.read_log() if r["event"] == "rejected"]
    shutil.rmtree("sureload-logs")
    return {Path(r["path"] or "").name: r["reason"] for r in records}


def guarded(function, arguments, **options):
    options = {"policy": {"on_bad": "skip", "budget": "none"}} | options
    return [
        batch[0] for batch in DataLoader(Calls(function, arguments), collate_fn=list, **options)
    ]


def with_pillow(path):
    return np.asarray(Image.open(path).convert("RGB"))


def with_opencv(path):
    return cv2.imread(str(path))


def drafted(path):
    image = Image.open(path)
    image.draft("RGB", (40, 40))
    return np.asarray(image.convert("RGB"))


@pytest.mark.parametrize("read", [with_pillow, with_opencv, drafted])
def test_good_images_come_back_exactly_as_before(real, read):
    folders = ["odd_images", "exif", "voc/image", "voc/mask", "nyu/depth", "imagenet/n014*"]
    paths = [p for folder in folders for p in real.glob(f"{folder}/*.*")]
    for path, ours in zip(paths, guarded(read, paths), strict=True):
        np.testing.assert_array_equal(ours, read(path), strict=True)


def test_good_arrays_come_back_as_before_and_only_getitem_is_patched():
    stock = np.fromfile, np.load, cv2.imread, Image.open
    np.arange(6, dtype=">u2").tofile("a.bin")
    np.save("a.npy", np.asfortranarray(np.eye(3)))
    np.savez("a.npz", x=np.array([{}]))

    def read(_):
        return (
            np.fromfile(Path("a.bin"), dtype=">u2", offset=2),
            np.fromfile(file="a.bin", dtype="u1", count=3),
            np.load("a.npy"),
            np.load("a.npy", mmap_mode="r"),
            np.load("a.npz", allow_pickle=True)["x"],
        )

    for ours, theirs in zip(guarded(read, [0])[0], read(0), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert (type(ours), ours.strides) == (type(theirs), theirs.strides)
    assert (np.fromfile, np.load, cv2.imread, Image.open) == stock


@pytest.mark.parametrize("read", [with_pillow, with_opencv])
def test_same_damaged_images_as_the_native_loader(real, read):
    paths = sorted(p for p in (real / "damaged").iterdir() if p.suffix in (".jpg", ".png"))
    spec = {"fields": {"x": {"path": "{path}"}}, "policy": {"on_bad": "skip", "budget": "none"}}
    list(sureload.Loader(spec, samples=[{"path": path} for path in paths]))
    native = rejected()
    guarded(read, paths)
    ours = rejected()
    assert len(native) > 20
    assert {name: ours.get(name) for name in native} == native
    # The dataset's own decoder refuses a few files that are odd but whole, and so loads no sample.
    for name in ours.keys() - native.keys():
        with pytest.raises((OSError, ValueError, SyntaxError, AttributeError)):
            read(real / "damaged" / name).shape  # noqa: B018


def test_same_damaged_samples_as_the_native_loader_with_a_manifest(drive):
    def read(name):
        route, frame = name
        mask = np.asarray(Image.open(f"data/{route}/semantics/{frame}.png"))
        points = np.fromfile(f"data/{route}/lidar/{frame}.bin", np.float32).reshape(-1, 4)
        return {"rgb": cv2.imread(f"data/{route}/rgb/{frame}.jpg"), "mask": mask, "points": points}

    def findings():
        records = [r for r in sureload.read_log() if r["event"] == "rejected"]
        shutil.rmtree("sureload-logs")
        return {(r["id"], r["reason"], (r["path"] or "").removeprefix("data/")) for r in records}

    list(sureload.Loader(drive, policy={"on_bad": "skip", "rules": []}))
    native = findings()
    names = [(f"town{town:02}", f"{frame:04}") for town in range(1, 5) for frame in range(50)]
    guarded(read, names, manifest="drive.manifest", checks={"mask": {"values": ["0..2"]}})
    assert len(native) == 8
    assert findings() == native


def test_cut_jpeg_rejects_even_if_the_dataset_swallows_it_and_can_be_kept():
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    cv2.imwrite("good.jpg", noise)
    Path("cut.jpg").write_bytes(Path("good.jpg").read_bytes()[:2000] + b"\xff\xd9")
    assert cv2.imread("cut.jpg").shape == (64, 64, 3)

    def read(path):
        try:
            return cv2.imread(path)
        except Exception:
            return noise

    assert len(guarded(read, ["good.jpg", "cut.jpg"])) == 1
    assert rejected() == {"cut.jpg": "truncated"}
    assert len(guarded(read, ["cut.jpg"], checked_reads=False)) == 1
    (kept,) = guarded(read, ["cut.jpg"], policy={"rules": [{"action": "keep"}]})
    assert (kept == cv2.imread("cut.jpg")).all()


def test_optional_file_that_is_handled_is_no_fault():
    def read(path):
        try:
            np.load(path)
        except FileNotFoundError:
            return int(cv2.imread(path) is None)

    assert guarded(read, ["absent"]) == [1]
    assert rejected() == {}


def test_culprit_is_found_among_files_opened_in_other_ways():
    for name in "abcd":
        Path(f"{name}.gz").write_bytes(gzip.compress(b"12345" * 100)[: -9 if name == "c" else None])
    Path("calibration.txt").write_text("1")

    def read(name):
        with gzip.open(f"{name}.gz") as file:
            return (
                int(Path("calibration.txt").read_text())
                + len(Path(f"{name}.gz").read_bytes())
                + len(file.read())
            )

    assert len(guarded(read, "abcde")) == 3
    assert rejected() == {"c.gz": "truncated", "e.gz": "missing"}
