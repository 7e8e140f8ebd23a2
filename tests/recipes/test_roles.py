"""Fields with roles stay together, whatever is drawn."""

import numpy as np
import pytest
import sureload
from PIL import Image
from recipe_tools import assert_alike, draws, faults, photo, same, stored


def random_steps(rng):
    def side():
        return int(rng.integers(40, 140))

    choices = [
        lambda: "hflip",
        lambda: "vflip",
        lambda: {"resize": [side(), side()]},
        lambda: {"letterbox": [side(), side()]},
        lambda: {"pad": rng.integers(0, 20, 4).tolist()},
        lambda: {"center_crop": side()},
        lambda: {"random_crop": {"size": [side(), side()], "pad": True}},
        lambda: {"random_resized_crop": {"size": side(), "scale": [0.3, 1]}},
        lambda: {"random_scale": [0.7, 1.5]},
        lambda: {"random_apply": {"steps": [{"affine": {"translate": 0.2, "scale": [0.7, 1.3]}}]}},
        lambda: {"rotate": 180},
        lambda: {"affine": {"degrees": 30, "shear": [-15, 15, -15, 15]}},
    ]
    picked = rng.integers(len(choices), size=rng.integers(1, 5))
    return [choices[i]() for i in picked], bool((picked >= 10).any())


def written(corners, format):
    x0, y0, x1, y1 = corners
    sizes = [x1 - x0, y1 - y0]
    return {
        "xyxy": corners,
        "xywh": [x0, y0, *sizes],
        "cxcywh": [(x0 + x1) / 2, (y0 + y1) / 2, *sizes],
    }[format]


def as_corners(box, format):
    start = box[:2] - box[2:] / 2 * (format == "cxcywh")
    return box if format == "xyxy" else np.r_[start, start + box[2:]]


@pytest.mark.parametrize("seed", range(80))
def test_the_box_stays_around_the_mask(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(50, 120, 2)
    left, top = rng.integers(0, (width - 25, height - 25))
    right, bottom = rng.integers((left + 20, top + 20), (width + 1, height + 1))
    mask = np.zeros((height, width), np.uint8)
    mask[top:bottom, left:right] = 1
    Image.fromarray(mask * 200).convert("RGB").save("image.jpg", quality=100)
    steps, turns = random_steps(rng)
    format, normalized = rng.choice(["xyxy", "xywh", "cxcywh"]), bool(rng.integers(2))
    box = np.divide(
        written([left, top, right, bottom], format), [width, height] * 2 if normalized else 1
    )
    coordinates = {"format": format, "normalized": normalized, "columns": "1..4"}
    fields = {
        "image": {"path": "image.jpg", "role": "image"},
        "whole": {"path": "image.jpg", "role": "image", "check": {"range": [0, 255]}},
        "mask": stored("mask", mask, role="mask", background=255),
        "boxes": stored("boxes", [[7, *box]], role="boxes", coordinates=coordinates),
        "labels": stored("labels", [5], rows_of="boxes"),
        "warp": {"matrix": "image"},
    }
    batch = draws(fields, 12, seed, augment=steps)
    for image, whole, mask, boxes, labels, warp in zip(*batch.values(), strict=True):
        same(image, whole)
        assert image[mask == 255].sum() == 0
        assert ((image[..., 0] > 100) != (mask == 1)).sum() <= 0.1 * (mask == 1).sum() + 30
        assert labels.tolist() == [5] * len(boxes)
        ys, xs = np.nonzero(mask == 1)
        if len(xs) == 0:
            continue
        ((kind, *box),) = boxes
        corners = as_corners(np.array(box), format) * (mask.shape[::-1] * 2 if normalized else 1)
        slack = np.r_[
            [xs.min(), ys.min()] - corners[:2], corners[2:] - [xs.max() + 1, ys.max() + 1]
        ]
        assert kind == 7
        assert slack.min() >= -0.51, steps
        # A turned box that an edge cuts is the clipped box around its corners, as in torchvision.
        assert turns or slack.max() <= 1, steps
        x, y, _ = np.linalg.inv(warp) @ np.array([xs + 0.5, ys + 0.5, np.ones(len(xs))])
        assert (np.array([x - left, y - top, right - x, bottom - y]) > -0.01).all()


def test_a_turned_box_is_tight_while_no_edge_cuts_it():
    mask = np.zeros((200, 200), np.uint8)
    mask[80:110, 70:130] = 1
    fields = {
        "mask": stored("mask", mask, role="mask"),
        "box": stored("box", [[70, 80, 130, 110]], role="boxes"),
    }
    batch = draws(
        fields, 50, augment=[{"rotate": 180}, "hflip", {"affine": {"degrees": 90, "shear": 10}}]
    )
    for mask, (box,) in zip(*batch.values(), strict=True):
        ys, xs = np.nonzero(mask)
        np.testing.assert_allclose(box, [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=1.5)


def within(points, box):
    cosine, sine = np.cos(box[6]), np.sin(box[6])
    local = (points[:, :3] - box[:3]) @ np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    return local / box[3:6]


@pytest.mark.parametrize("seed", range(30))
def test_points_stay_inside_their_3d_box(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice([np.float32, np.float64])
    boxes = np.c_[rng.uniform(-30, 30, (5, 3)), rng.uniform(1, 6, (5, 3)), rng.uniform(-3, 3, 5)]
    local = rng.uniform(-0.5, 0.5, (5, 40, 3))
    places = local * boxes[:, None, 3:6]
    turned = (places[..., 0] + 1j * places[..., 1]) * np.exp(1j * boxes[:, 6:])
    points = (
        np.stack([turned.real, turned.imag, places[..., 2]], -1) + boxes[:, None, :3]
    ).reshape(-1, 3)
    limits = [-25, -25, -28, 25, 25, 28]
    choices = [
        {"rotate_z": 180},
        "flip_x",
        "flip_y",
        {"scale_3d": [0.8, 1.2]},
        "shuffle_points",
        {"sample_points": 150},
        {"sample_points": 300},
    ]
    steps = [choices[i] for i in rng.integers(len(choices), size=4)] + [{"crop_range": limits}] * (
        seed % 2
    )
    fields = {
        "points": stored("points", np.c_[points, np.arange(200)].astype(dtype), role="points"),
        "owners": stored("owners", np.arange(200) // 40, rows_of="points"),
        "boxes": stored("boxes", np.c_[boxes, np.arange(5)].astype(dtype), role="boxes3d"),
        "warp": {"matrix": "points"},
    }
    for moved, owners, boxes, warp in zip(
        *draws(fields, 6, seed, augment=steps).values(), strict=True
    ):
        origins = moved[:, 3].astype(int)
        assert moved.dtype == dtype
        same(owners, origins // 40)
        np.testing.assert_allclose(moved[:, :3], points[origins] @ warp[:3, :3].T, atol=1e-4)
        assert len(boxes) >= (1 if seed % 2 else 5)
        for box in boxes:
            own = owners == box[7]
            mirror = [1, np.sign(np.linalg.det(warp)), 1]
            np.testing.assert_allclose(
                within(moved[own], box), local.reshape(-1, 3)[origins[own]] * mirror, atol=1e-4
            )
        if seed % 2:
            assert (np.abs(np.r_[moved[:, :3], boxes[:, :3]]) <= limits[3:]).all()


def test_steps_in_3d_have_their_stated_directions_and_draws():
    fields = {
        "p": stored("p", [[1.0, 2, 3]], role="points"),
        "b": stored(
            "b", [[1.0, 2, 3, 4, 5, 6, 0.5, 1, 0]], role="boxes3d", coordinates={"columns": "0..8"}
        ),
    }
    for step, point, rest in [
        ({"flip_y": 1}, [1, -2, 3], [4, 5, 6, -0.5, 1, 0]),
        ({"flip_x": 1}, [-1, 2, 3], [4, 5, 6, np.pi - 0.5, -1, 0]),
        ({"rotate_z": [90, 90]}, [-2, 1, 3], [4, 5, 6, 0.5 + np.pi / 2, 0, 1]),
        ({"scale_3d": 2}, [2, 4, 6], [8, 10, 12, 0.5, 2, 0]),
    ]:
        batch = draws(fields, augment=[step])
        np.testing.assert_allclose(
            np.r_[batch["p"][0][0], batch["b"][0][0]], point * 2 + rest, atol=1e-9
        )
    headings = np.concatenate(draws(fields, 1000, augment=[{"rotate_z": 45}])["b"])[:, 6]
    assert_alike(np.degrees(headings - 0.5), np.linspace(-45, 45, 1000))
    line = {"p": stored("p", np.arange(30.0).repeat(3).reshape(30, 3), role="points")}
    few = np.array(draws(line, 1000, augment=[{"sample_points": 5}])["p"])[..., 0]
    assert all(len(set(row)) == 5 for row in few)
    assert_alike(few, np.arange(30).repeat(5).reshape(30, 5).repeat(30, 0))
    for step, count in (({"sample_points": 45}, 45), ("shuffle_points", 30)):
        ((*many,),) = (each[:, 0] for each in draws(line, augment=[step])["p"])
        assert (len(many), len(set(many))) == (count, 30)
        assert many != sorted(many)


def test_fields_of_different_sizes_move_alike():
    blocks = np.arange(1, 21, dtype=np.uint8).reshape(4, 5)
    fields = {
        name: stored(name, np.kron(blocks, np.ones(size, np.uint8)), role="mask")
        for name, size in (("full", (40, 40)), ("half", (20, 20)), ("wide", (10, 80)))
    }
    steps = [
        {"random_scale": [0.8, 1.2]},
        {"rotate": 20},
        {"random_crop": {"size": 100, "pad": True}},
    ]
    for full, half, wide in zip(*draws(fields, 20, augment=steps).values(), strict=True):
        assert (full == half).mean() > 0.99
        assert (full == wide).mean() > 0.99
    batch = draws(fields, augment=[{"hflip": 1}, {"pad": 8}])
    assert [each[0].shape for each in batch.values()] == [(176, 216), (88, 108), (44, 432)]
    same(batch["half"][0], batch["full"][0][::2, ::2])


def test_several_files_and_channels_first():
    for i, size in enumerate([(96, 128), (48, 64)]):
        np.save(f"{i}.npy", photo(*size).transpose(2, 0, 1))
    cameras = {"paths": ["0.npy", "1.npy"], "role": "image"}
    steps = [{"resize": [48, 64]}, {"hflip": 1}]
    batch = draws({"x": cameras | {"channels": "first"}, "m": {"matrix": "x"}}, augment=steps)
    same(batch["x"][0][1], photo(48, 64)[:, ::-1])
    same(batch["m"][0][:, 0], [[-0.5, 0, 64], [-1, 0, 64]])
    with pytest.raises(sureload.PolicyError, match="add `channels: first`"):
        draws({"x": cameras}, augment=steps)


def test_keypoints_swap_sides_in_a_mirror_and_leave_the_view():
    coordinates = {"visibility": 2, "mirrored": [0, 2, 1]}
    fields = {
        "image": stored("image", photo(), role="image"),
        "joints": stored(
            "joints",
            [[[64, 9, 2], [20, 50, 2], [120, 50, 1]]],
            role="keypoints",
            coordinates=coordinates,
        ),
    }
    batch = draws(fields, augment=[{"crop": [0, 0, 96, 100]}, {"hflip": 1}, {"pad": [50, 0]}])
    same(batch["joints"][0], [[[86, 9, 2], [30, 50, 0], [130, 50, 2]]])


@pytest.mark.parametrize("augment", [[], [{"hflip": 0}]])
@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([9, 9, 9, 20], "of no size"),
        ([30, 9, 20, 20], "of no size"),
        ([128, 9, 140, 20], "outside its image"),
    ],
)
def test_the_role_checks_boxes(box, message, augment):
    fields = {
        "image": stored("image", photo(), role="image"),
        "boxes": stored("boxes", [[1, 2, 3, 4], box, [5, 6, 7, 8]], role="boxes", collate="pad"),
        "labels": stored("labels", [10, 11, 12], rows_of="boxes", collate="pad"),
    }
    spec = {"fields": fields, "augment": augment}
    assert list(sureload.Loader(spec, policy="skip")) == []
    (batch,) = sureload.Loader(spec, policy={"rules": [{"reason": "range", "action": "drop_rows"}]})
    assert (batch["labels"].tolist(), batch["boxes"].shape) == ([[10, 12]], (1, 2, 4))
    found = sorted(
        (f["event"], f["reason"], f["path"], f["row"], message in f["message"]) for f in faults()
    )
    assert found == [(event, "range", "boxes.npy", 1, True) for event in ("rejected", "repaired")]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": [1, 2]}, "but boxes has 1 row"),
        ({"boxes": [[1, 2, 3]]}, "needs rows with a column 3"),
        ({"boxes": [1, 2, 3, 4]}, "needs rows"),
        ({"image": np.zeros(5)}, "need an image"),
        ({"image": np.zeros((9, 9), np.int8)}, "cannot hold the background 200"),
        ({"image": np.zeros((5, 9))}, "too small for a random_crop"),
        ({"cars": [[0, 0, 0, 1, -1, 1, 0]]}, "box of no size"),
    ],
)
def test_data_that_does_not_fit_its_role_is_rejected(arrays, message):
    arrays = {
        "image": photo(),
        "boxes": [[1, 2, 3, 4]],
        "labels": [1],
        "cars": np.ones((1, 7)),
    } | arrays
    keys = {
        "image": {"role": "image", "background": 200},
        "boxes": {"role": "boxes"},
        "labels": {"rows_of": "boxes"},
        "cars": {"role": "boxes3d"},
    }
    fields = {name: stored(name, array, **keys[name]) for name, array in arrays.items()}
    with pytest.raises(sureload.PolicyError, match=message):
        draws(fields | {"warp": {"matrix": "boxes"}}, augment=[{"random_crop": 8}])


IMAGE = {"path": "a", "role": "image"}


@pytest.mark.parametrize(
    ("fields", "augment", "message"),
    [
        ({"a": {"path": "a"}}, ["hflip"], "no field has `role: image`"),
        ({"a": IMAGE}, ["flip_x"], "no field has `role: points`"),
        ({"a": IMAGE}, ["grayscale"], r"augment\[0\]: grayscale acts on one field"),
        ({"a": IMAGE}, [{"random_scale": [1, 2]}, {"random_crop": 9}], "add `pad: true`"),
        ({"a": IMAGE}, [{"rotate": [9, 1]}], "in that order"),
        ({"a": IMAGE}, [{"rotate": {"interpolation": "nearest"}}], "needs `degrees`"),
        ({"a": IMAGE}, [{"letterbox": {"size": 9, "interpolation": "cubic"}}], "bicubic"),
        ({"a": {"path": "a", "role": "boxes"}}, [], "needs its image's size"),
        ({"a": IMAGE, "b": {"path": "b", "role": "boxes"}}, ["hflip"], "needs `collate: pad`"),
        ({"a": {"path": "a", "role": "points", "transform": "hflip"}}, [], "scramble these rows"),
        ({"a": {"path": "a", "transform": "flip_y"}}, [], "belongs in `augment`"),
        (
            {"a": IMAGE, "b": {"path": "b", "rows_of": "a"}},
            [],
            "must name a field of rows",
        ),
        ({"image": IMAGE, "b": {"matrix": "imge"}}, [], 'did you mean "image"'),
        (
            {"a": IMAGE, "b": {"path": "b", "role": "boxes", "coordinates": {"columns": "1..3"}}},
            [],
            "has 4 of them",
        ),
        (
            {"a": IMAGE | {"transform": {"resize": 9}}, "b": {"path": "b", "role": "boxes"}},
            [],
            "resize would leave b behind",
        ),
        (
            {"a": IMAGE | {"background": 255, "transform": {"lut": [0, 1]}}},
            [{"rotate": 9}],
            "the lut needs the key 255",
        ),
        *(
            ({"a": {"path": "a", "transform": [*steps, {"lut": {7: 1}}]}}, [], "needs the key 0")
            for steps in [
                [{"center_crop": 9}],
                [{"crop": [0, 0, 9, 9]}],
                [{"pad": 1}, {"cast": "int32"}],
                [{"resize": 8}, {"center_crop": [8, 9]}],
                [{"resize": 9}, {"crop": [1, 0, 9, 9]}],
            ]
        ),
        ({"a": {"path": "a", "views": 2}}, [], "they need one"),
        (
            {"a": {"path": "a", "transform": [{"normalize": "imagenet"}, "grayscale"]}},
            [],
            "must come before normalize",
        ),
        (
            {"a": {"path": "a", "transform": [{"random_apply": {"steps": ["chw"]}}]}},
            [],
            "cannot be in random_apply",
        ),
        ({"a": {"path": "a", "color": "bgr", "transform": "grayscale"}}, [], "need rgb"),
        ({"a": {"path": "a", "transform": {"solarize": 0.5}}}, [], "from 0 to 255"),
    ],
)
def test_mistakes_in_a_recipe_are_spec_errors(fields, augment, message):
    with pytest.raises(sureload.SpecError, match=message):
        sureload.Loader({"fields": fields, "augment": augment})


def test_a_step_for_images_on_what_looks_like_points_is_refused():
    Image.fromarray(np.ones((20, 4), np.float32)).save("narrow.tiff")
    draws(
        {
            "x": {"path": "narrow.tiff", "color": "stored", "transform": "hflip"},
            "y": stored("y", np.ones((20, 10)), transform="hflip"),
        }
    )
    row = [[18.0, 1, 2, 0.5]]
    with pytest.raises(sureload.SpecError, match=r"fields\.x: it is a table.*`role: points`"):
        draws({"x": stored("x", row, transform={"hflip": 1})})
    batch = draws({"x": stored("x", row, transform={"hflip": 1}, role="image")})
    same(batch["x"][0], [[0.5, 2, 1, 18]])


@pytest.mark.parametrize(
    ("image", "mask", "augment", "refused"),
    [
        ({"transform": "hflip"}, {}, [], True),
        ({"transform": ["hflip", {"random_crop": 9}]}, {"transform": {"random_crop": 9}}, [], True),
        ({"role": "image"}, {}, ["hflip"], True),
        ({"transform": {"random_apply": {"steps": "hflip"}}}, {"transform": "hflip"}, [], True),
        ({"role": "image", "transform": "rand_augment"}, {"role": "mask"}, ["hflip"], True),
        ({"transform": ["hflip", "grayscale"]}, {"transform": "hflip"}, [], False),
        ({"transform": {"resize": 9}}, {}, [], False),
        ({"role": "image", "transform": "random_erasing"}, {"role": "mask"}, ["hflip"], False),
    ],
)
def test_a_mask_that_lacks_its_images_random_steps_is_refused(image, mask, augment, refused):
    fields = {
        "rgb": stored("rgb", photo(), **image),
        "ids": stored("ids", photo()[..., 0], color="stored", **mask),
    }
    if refused:
        with pytest.raises(sureload.SpecError, match=r"fields\.ids: "):
            draws(fields, augment=augment)
        fields["ids"]["role"] = "none"
    assert draws(fields, augment=augment)["ids"][0].ndim == 2


def test_arrays_with_no_role_are_refused_under_augment_whatever_their_names():
    fields = {
        "rgb": stored("rgb", photo(), role="image"),
        "bboxes": stored("b", np.ones((2, 4))),
        "pose": stored("p", np.eye(4)),
        "speed": stored("s", 3.5),
    }
    with pytest.raises(sureload.SpecError) as caught:
        draws(fields, augment="hflip")
    keys = [line.partition(":")[0] for line in str(caught.value).splitlines()]
    assert keys == ["fields.bboxes", "fields.pose"]
    for name in ("bboxes", "pose"):
        fields[name]["role"] = "none"
    same(draws(fields, augment={"hflip": 1})["pose"][0], np.eye(4))


def test_dataset_draws_augment_anew():
    dataset = sureload.Dataset(
        {"fields": {"x": stored("x", photo(), role="image")}, "augment": [{"rotate": 90}]}
    )
    assert len({dataset[0]["x"].tobytes() for _ in range(5)}) == 5
