from pathlib import Path

import numpy as np
import pytest
import sureload
from PIL import Image

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
same = np.testing.assert_array_equal


def batches(fields, **options):
    return sureload.Loader({"fields": fields}, **({"policy": "fail", "log": None} | options))


def apply(path, *steps, **field):
    (batch,) = batches({"x": {"path": str(path), "transform": steps, **field}})
    return batch["x"][0]


def on_array(array, *steps, **field):
    np.save("a.npy", array)
    return apply("a.npy", *steps, **field)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def levels_apart(ours, theirs):
    assert ours.shape == np.asarray(theirs).shape
    return np.abs(ours.astype(float) - np.asarray(theirs)).max()


@pytest.mark.parametrize("source", [(1, 1), (7, 301), (101, 67), (333, 500)])
@pytest.mark.parametrize("target", [(1, 1), (5, 3), (101, 33), (224, 224)])
def test_resize_is_pillows(source, target):
    for pixels in (noise(*source, 3), noise(*source)):
        theirs = Image.fromarray(pixels).resize(target[::-1], Image.BILINEAR)
        assert levels_apart(on_array(pixels, {"resize": target}), theirs) <= 1
    depth = noise(*source).astype(np.float32)
    theirs = Image.fromarray(depth).resize(target[::-1], Image.BILINEAR)
    assert levels_apart(on_array(depth, {"resize": target}), theirs) < 0.01


def test_evaluation_recipe_on_real_photos(real):
    paths = sorted(real.glob("imagenet/*/*"))
    steps = [{"resize": 256}, {"center_crop": 224}, {"normalize": "imagenet"}, "chw"]
    loader = batches({"x": {"path": "{p}", "transform": steps}}, samples=[{"p": p} for p in paths])
    for path, batch in zip(paths, loader, strict=True):
        image = Image.open(path).convert("RGB")
        width, height = (256 * side // min(image.size) for side in image.size)
        left, top = round((width - 224) / 2), round((height - 224) / 2)
        theirs = image.resize((width, height), Image.BILINEAR).crop(
            (left, top, left + 224, top + 224)
        )
        assert levels_apart((batch["x"][0].transpose(1, 2, 0) * STD + MEAN) * 255, theirs) < 2.01


@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {}, {"progressive": True}]
)
@pytest.mark.parametrize("size", [(9, 17), (131, 203)])
@pytest.mark.parametrize("indexed", [False, True])
def test_decoding_only_the_crop_changes_no_pixel(cli, options, size, indexed):
    Path("d").mkdir()
    Image.fromarray(noise(*size, 3)).save("d/a.jpg", **options)
    steps = [
        {"random_resized_crop": {"size": 31, "scale": [0.001, 1]}},
        "hflip",
        {"normalize": "imagenet"},
    ]
    # A rule about values needs the whole image, and `columns` keeps the last steps from fusing.
    plain = {"check": {"range": [0, 255]}, "transform": [*steps[:2], {"columns": "0..2"}, steps[2]]}
    spec = {
        "root": "d",
        "fields": {
            "fused": {"path": "a.jpg", "transform": steps},
            "plain": {"path": "a.jpg", **plain},
        },
    }
    if indexed:
        cli("index", "d", "--manifest", "m")
    (batch,) = sureload.Loader(
        spec | {"manifest": "m" if indexed else None}, 300, sampler=[0] * 300
    )
    same(batch["fused"], batch["plain"])
    assert len({image.tobytes() for image in batch["fused"]}) > 100


def test_damage_below_the_crop_is_found_with_or_without_a_manifest(cli):
    Path("d").mkdir()
    Image.fromarray(noise(200, 64, 3)).save("d/a.jpg")
    Path("d/a.jpg").write_bytes(Path("d/a.jpg").read_bytes()[:-300])
    cli("index", "d", "--manifest", "m", status=1)
    for manifest in (None, "m"):
        field = {"path": "a.jpg", "transform": [{"crop": [0, 0, 8, 8]}]}
        with pytest.raises(sureload.BadSample, match="JPEG data ends"):
            sureload.Dataset({"root": "d", "manifest": manifest, "fields": {"x": field}})[0]


def test_masks_and_depth_move_with_their_image():
    ids = np.kron(np.arange(1, 21, dtype=np.uint8).reshape(4, 5), np.ones((40, 40), np.uint8))
    Image.fromarray(ids * 10).convert("RGB").save("rgb.png")
    Image.fromarray(ids).save("mask.png")
    Image.fromarray(ids.astype(np.uint16) * 1000).save("depth.png")
    steps = [{"random_crop": [150, 180]}, {"hflip": 0.5}, {"random_resized_crop": 64}]
    fields = {
        name: {"path": f"{name}.png", "color": "stored", "transform": steps}
        for name in ("mask", "depth")
    }
    fields["rgb"] = {"path": "rgb.png", "role": "image", "transform": steps}
    (batch,) = batches(fields, batch_size=100, sampler=[0] * 100)
    same(batch["depth"], batch["mask"].astype(np.uint16) * 1000)
    # Away from the blur at the blocks' edges, every pixel must agree.
    windows = np.lib.stride_tricks.sliding_window_view(batch["rgb"][..., 0], (3, 3), (1, 2))
    flat = windows.min((3, 4)) == windows.max((3, 4))
    assert flat.mean() > 0.5
    same(windows[..., 1, 1][flat], batch["mask"][:, 1:-1, 1:-1][flat] * 10)
    flipped = batch["mask"][:, 0, 0] > batch["mask"][:, 0, -1]
    assert 25 < flipped.sum() < 70


def test_draws_depend_on_position_and_not_on_threads_or_ranks():
    for i in range(8):
        np.save(f"{i}.npy", noise(20, 20, 3))
    fields = {"x": {"path": "{n}.npy", "transform": [{"random_resized_crop": 8}]}}
    loader = batches(fields, batch_size=8, threads=1)
    (first,), (second,) = loader, loader
    assert not np.array_equal(first["x"], second["x"])
    (half,) = batches(fields, batch_size=4, threads=8, rank=1, world_size=2)
    same(half["x"], first["x"][1::2])


def test_crops_flips_and_padding():
    a = noise(6, 9, 3)
    same(on_array(a, {"hflip": 1}, {"crop": [1, 2, 3, 4]}), a[:, ::-1][1:4, 2:6])
    same(on_array(a, {"center_crop": [3, 4]}, "chw"), a[2:5, 2:6].transpose(2, 0, 1))
    same(on_array(a, {"center_crop": [9, 9]}), np.pad(a, [(1, 2), (0, 0), (0, 0)]))
    same(
        on_array(a, {"hflip": 1}, {"crop": [4, 7, 3, 3]}),
        np.pad(a[4:, 1::-1], [(0, 1), (0, 1), (0, 0)]),
    )
    same(on_array(a[..., 0], {"resize": 2}, "chw", color="stored"), a[None, 1::3, 1::3, 0])


def test_value_steps():
    a = np.array([[0, 1, 65535]], np.uint16)
    same(on_array(a, {"scale": 1 / 256}), a.astype(np.float32) / 256, strict=True)
    np.testing.assert_allclose(
        on_array(a, {"normalize": {"mean": 0.5, "std": 0.5}}), a / 32767.5 - 1, 1e-6
    )
    same(
        on_array(a, {"columns": [2, "0..1"]}, {"cast": "int64"}),
        np.array([[65535, 0, 1]]),
        strict=True,
    )
    same(on_array(a[0, :2], {"lut": [7, 9]}), np.array([7, 9], np.uint16), strict=True)
    same(on_array(a, {"lut": {"0..1": 3, 65535: -100}}), np.array([[3, 3, -100]]), strict=True)
    floats = np.random.default_rng(0).normal(0, 1, 999).astype(np.float32) * np.logspace(
        -9, 4, 999, dtype="f4"
    )
    same(on_array(floats, {"cast": "float16"}), floats.astype(np.float16), strict=True)


def test_bfloat16_reaches_torch():
    import torch

    np.save("a.npy", np.array([1.00390625, -3e38], np.float32))
    (batch,) = batches({"x": {"path": "a.npy", "transform": {"cast": "bfloat16"}}}, output="torch")
    assert torch.equal(batch["x"][0], torch.from_numpy(np.load("a.npy")).bfloat16())


@pytest.mark.parametrize(
    ("corner", "step", "reason"),
    [
        (70000.0, {"cast": "float16"}, "overflow"),
        (256, {"cast": "uint8"}, "overflow"),
        (-1.0, {"cast": "uint16"}, "overflow"),
        (1e30, {"scale": 1e30}, "non_finite"),
        (5, {"lut": [0, 1]}, "values"),
        (0, {"random_crop": 3}, "shape"),
    ],
)
def test_verdict_does_not_depend_on_the_crop(corner, step, reason):
    array = np.zeros((50, 50), type(corner))
    array[0, 0] = corner
    np.save("a.npy", array)
    loader = batches(
        {"x": {"path": "a.npy", "transform": [{"random_crop": 2}, step]}},
        sampler=[0] * 20,
        policy="skip",
    )
    assert list(loader) == []
    assert loader.stats.reasons == {reason: 20}


def test_cameras_of_different_sizes_and_reduced_decoding():
    smooth = Image.fromarray(noise(9, 16, 3))
    smooth.resize((803, 451), Image.BICUBIC).save("front.jpg", quality=95)
    smooth.resize((400, 300), Image.BICUBIC).save("side.jpg", quality=95)
    field = {
        "paths": ["front.jpg", "side.jpg"],
        "transform": [{"resize": [90, 160]}, {"crop": [10, 5, 70, 150]}],
    }
    (batch,) = batches(
        {"full": field, "reduced": field | {"reduce": True}}, batch_size=2, sampler=[0, 0]
    )
    assert batch["full"].shape == (2, 2, 70, 150, 3)
    same(batch["full"][1, 1], apply("side.jpg", *field["transform"]))
    assert 0 < np.abs(batch["full"].astype(int) - batch["reduced"]).mean() < 2


@pytest.mark.parametrize("crop", [{"center_crop": 8}, {"crop": [0, 2, 8, 6]}])
def test_a_crop_within_a_resize_asks_nothing_of_a_lut(crop):
    np.save("a.npy", np.full((3, 5), 7, np.uint8))
    assert np.unique(apply("a.npy", {"resize": 8}, crop, {"lut": {7: 1}})).tolist() == [1]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"resze": 3}], 'did you mean "resize"'),
        (["chw", {"resize": 3}], "must come before chw"),
        ([{"resize": 0}], "must be from 1 to 65536"),
        ([{"normalize": {"mean": [0, 0], "std": [1, 1, 1]}}], "as many means"),
        ([{"normalize": {"std": 0}}], "no std of 0"),
        ([{"resize": [0, 5]}], "must be from 1 to 65536"),
        ([{"center_crop": 65537}], "must be from 1 to 65536"),
        ([{"letterbox": [70000, 5]}], "must be from 1 to 65536"),
        ([{"crop": {"top": 1, "height": 4}}], "needs `height` and `width`"),
        ([{"crop": [-70000, 0, 4, 4]}], "must be from -65536"),
        ([{"random_resized_crop": {"size": 4, "scale": [1, 0.5]}}], r"scale: expected \[min"),
        ([{"random_resized_crop": {"size": 4, "ratio": [0, 1]}}], "above 0"),
        ([{"random_apply": {"steps": [{"hflip": 1.5}]}}], "must be from 0 to 1"),
        ([{"scale": float("nan")}], "must be finite"),
        ([{"lut": {0: float("inf")}}], "must be finite"),
        ([{"lut": []}], "needs a table"),
        ([{"columns": []}], "needs columns"),
        ([{"cast": "complex64"}], "real numeric dtype"),
    ],
)
def test_wrong_transforms_are_spec_errors(steps, message):
    with pytest.raises(ValueError, match=message):
        apply("a", *steps)


def test_memory_stays_flat_over_20_epochs(python):
    for i in range(64):
        Image.fromarray(noise(200 + i, 300, 3)).save(f"{i}.jpg")
    script = """
import resource, sureload
steps = [{"random_resized_crop": 224}, "hflip", {"normalize": "imagenet"}, "chw"]
loader = sureload.Loader({"fields": {"x": {"path": "{n}.jpg", "transform": steps}}}, 4, threads=2)
for epoch in range(20):
    for batch in loader:
        pass
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""
    peaks = [int(line) for line in python(script).stdout.split()]
    # An epoch's batches take 37 MiB. Timing may add a few buffers of 2.3 MiB, but no more.
    assert peaks[-1] - peaks[2] < 16
