"""Specs that leave open what a field holds."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import sureload
from PIL import Image
from saving import batches, noise, put, refusal, rejections, same

STEPS = [{"random_resized_crop": 16}, "hflip"]


def two_classes():
    return np.repeat(np.array([[0, 7]], np.uint8), 16, 1).repeat(24, 0)


def palette_photo():
    return Image.fromarray(noise()).quantize(200)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("png", two_classes()),
        ("bmp", two_classes()),
        ("npy", two_classes().astype("f4")),
        ("png", palette_photo()),
        ("tif", palette_photo()),
        ("gif", palette_photo()),
    ],
)
def test_what_may_be_a_mask_is_not_blended_until_it_has_a_role(name, content):
    for n in range(4):
        put(f"{n}.{name}", content)
    field = {"path": "{n}." + name, "transform": STEPS}
    assert "`role: mask`" in refusal({"fields": {"x": field}})
    (masks,) = batches({"fields": {"x": field | {"role": "mask"}}})
    assert set(np.unique(masks["x"])) <= set(np.unique(np.asarray(content)))
    assert len(batches({"fields": {"x": field | {"role": "image"}}})) == 1
    nearest = [{"resize": {"size": 9, "interpolation": "nearest"}}]
    assert len(batches({"fields": {"x": field | {"transform": nearest}}})) == 1


def test_a_decoded_cache_does_not_hide_a_mask():
    for n in range(4):
        put(f"data/{n}.png", two_classes())
    cache = {"path": "cache", "bytes": "1GiB", "store": "decoded"}
    spec = {"root": "data", "cache": cache}
    spec["fields"] = {"x": {"path": "{n}.png", "transform": [{"resize": 9}]}}
    assert refusal(spec) == refusal(spec)


def test_a_few_flat_pictures_among_photos_raise_no_doubt():
    for n in range(40):
        put(f"{n}.png", noise(seed=n) if n % 8 else palette_photo())
    assert len(batches({"fields": {"x": {"path": "{n}.png", "transform": STEPS}}})) == 10


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).normal(size=512),
        np.random.default_rng(0).normal(size=(900, 4)),
        np.array([0, 1, 1, 0]),
        np.array([0.1, 0.2, 0.3, 0.4]),
        np.array([3.0, 7, 9]),
        np.array(3.5),
    ],
)
def test_what_cannot_be_a_place_in_the_photo_needs_no_role_beside_its_steps(array):
    put("0.jpg", noise())
    put("0.npy", array)
    fields = {"image": {"path": "{n}.jpg", "transform": STEPS}, "boxes": {"path": "{n}.npy"}}
    same(batches({"fields": fields})[0]["boxes"][0], array)


def test_a_mask_of_another_size_is_rejected_where_its_crop_would_differ():
    for n in range(40):
        put(f"{n}.jpg", noise(48, 64))
        put(f"{n}.png", np.zeros((24, 32) if n == 3 else (48, 64), np.uint8))
    steps = {"transform": [{"random_crop": 20}]}
    fields = {"x": {"path": "{n}.jpg"} | steps, "y": {"path": "{n}.png", "color": "stored"} | steps}
    batches({"fields": fields}, policy="skip")
    assert rejections() == [("3", "shape")]


def test_steps_do_not_take_the_first_axis_for_rows_where_it_is_the_channels():
    put("0.npy", noise().transpose(2, 0, 1))
    field = {"path": "{n}.npy", "transform": [{"hflip": 1}]}
    assert "`channels: first`" in refusal({"fields": {"x": field}})
    same(batches({"fields": {"x": field | {"channels": "first"}}})[0]["x"][0], noise()[:, ::-1])


def test_optical_flow_is_flipped_only_where_its_vectors_can_be_turned():
    cv2.writeOpticalFlow("0.flo", np.ones((24, 32, 2), np.float32))
    fields = {"flow": {"path": "{n}.flo", "role": "mask"}}
    assert len(batches({"fields": fields, "augment": [{"random_crop": 8}]})) == 1
    assert "`warp: {matrix: flow}`" in refusal({"fields": fields, "augment": ["hflip"]})
    fields["warp"] = {"matrix": "flow"}
    assert batches({"fields": fields, "augment": [{"hflip": 1}]})[0]["warp"][0, 0, 0] == -1


def shares(rows):
    for n, row in enumerate(rows):
        put(f"{n}.jpg", noise())
        put(f"{n}.txt", row)
    boxes = {"path": "{n}.txt", "format": "table", "role": "boxes", "collate": "pad"}
    fields = {"image": {"path": "{n}.jpg", "role": "image"}, "boxes": boxes}
    return {"fields": fields, "augment": [{"hflip": 1}]}


def test_boxes_within_0_to_1_need_normalized_though_most_photos_have_none():
    spec = shares(["0.25 0.25 0.5 0.5"] + [""] * 15)
    assert "`coordinates: {normalized: true}`" in refusal(spec)
    for normalized, left in ((True, 0.5), (False, 31.5)):
        spec["fields"]["boxes"]["coordinates"] = {"normalized": normalized}
        assert batches(spec)[0]["boxes"][0, 0, 0] == left


@pytest.mark.parametrize(
    ("row", "advice", "coordinates", "flipped"),
    [
        (
            "0 .75 .5 .25 .25",
            "like YOLO's",
            {"format": "cxcywh", "normalized": True, "columns": "1..4"},
            [0, 0.25, 0.5, 0.25, 0.25],
        ),
        ("1 10 5 20 15", 'columns: "1..4"', {"columns": "1..4"}, [1, 12, 5, 22, 15]),
        ("20 10 5 5", "format: xywh", {"format": "xywh"}, [7, 10, 5, 5]),
    ],
)
def test_boxes_that_the_default_columns_would_misread_are_refused(
    row, advice, coordinates, flipped
):
    spec = shares([row] * 4)
    assert advice in refusal(spec)
    spec["fields"]["boxes"]["coordinates"] = coordinates
    same(batches(spec)[0]["boxes"][0], [flipped])


def test_a_box_with_its_class_last_needs_no_columns():
    same(batches(shares(["10 5 20 15 1"] * 4))[0]["boxes"][0], [[12, 5, 22, 15, 1]])


def test_a_row_of_several_keypoints_is_refused():
    spec = shares(["10 10 20 10 30 5"])
    spec["fields"]["boxes"]["role"] = "keypoints"
    assert "one point in each row" in refusal(spec)


def test_shares_need_no_role_beside_a_plain_resize():
    put("0.jpg", noise())
    put("0.txt", "3 0.5 0.5 0.2 0.2")
    fields = {"boxes": {"path": "{n}.txt", "format": "table"}}
    fields["image"] = {"path": "{n}.jpg", "transform": [{"resize": [8, 8]}]}
    assert len(batches({"fields": fields})) == 1
    put("0.txt", "3 5 5 9 9")
    assert "`role: boxes`" in refusal({"fields": fields})


def test_the_holes_of_a_depth_map_are_not_blended():
    depth = np.random.default_rng(0).integers(1000, 9000, (24, 32), np.uint16)
    depth[::2] = 0
    put("0.jpg", noise())
    put("0.png", depth)
    fields = {n: {"path": "{n}." + n, "transform": [{"resize": 9}]} for n in ("jpg", "png")}
    assert "fields.png: it has many zeros" in refusal({"fields": fields})
    fields["png"]["role"] = "mask"
    assert set(np.unique(batches({"fields": fields})[0]["png"])) <= set(np.unique(depth))


def test_one_crop_does_not_suit_a_photo_and_its_small_copy():
    put("0.png", noise(64, 64))
    put("0.bmp", noise(16, 16))
    fields = {n: {"path": "{n}." + n, "transform": [{"random_crop": 8}]} for n in ("png", "bmp")}
    assert "steps or sizes differ" in refusal({"fields": fields})


def test_gray_is_not_taken_for_a_palettes_ids():
    put("0.png", palette_photo())
    field = {"path": "{n}.png", "role": "mask", "color": "gray"}
    assert "`color: stored`" in refusal({"fields": {"y": field}})


def test_normalize_is_refused_in_the_wrong_units():
    put("0.png", noise())

    def spec(*steps):
        return {"fields": {"x": {"path": "{n}.png", "transform": steps}}}

    in_levels, cast = {"normalize": {"mean": 128, "std": 64}}, {"cast": "float32"}
    assert "`{cast: float32}`" in refusal(spec(in_levels))
    same(batches(spec(cast, in_levels))[0]["x"][0], (noise() - 128.0) / 64)
    assert "remove the cast" in refusal(spec(cast, {"normalize": "imagenet"}))


def test_a_mistake_in_each_field_is_named():
    fields = {"a": {"path": "a", "views": 2}, "b": {"path": "b", "rows_of": "c"}}
    assert [line[:8] for line in refusal({"fields": fields}).splitlines()] == [
        "fields.a",
        "fields.b",
    ]


def test_one_sample_of_shares_among_pixels_is_rejected():
    batches(shares(["0.25 0.25 0.5 0.5"] + ["2 2 9 9"] * 15), policy="skip")
    assert rejections() == [("0", "ambiguous")]


def test_cocos_columns_lose_their_rows_together():
    put("a.jpg", noise(32, 64))
    objects = [
        {"image_id": 0, "bbox": [2 + 22 * k, 2 + k, 8, 20], "category_id": k, "iscrowd": k == 2}
        for k in range(3)
    ]
    images = [{"id": 0, "file_name": "a.jpg"}]
    put("coco.json", json.dumps({"images": images, "annotations": objects}))
    fields = {"image": {"path": "{file_name}", "role": "image"}}
    fields |= {name: {"value": f"{{{name}}}", "collate": "list"} for name in ("boxes", "labels")}
    fields["crowd"] = {"value": "{iscrowd}", "collate": "list"}
    spec = {"samples": {"coco": "coco.json"}, "fields": fields}
    (batch,) = batches(spec | {"augment": [{"crop": [0, 20, 32, 44]}]})
    same(batch["boxes"][0], [[4, 3, 8, 20], [26, 4, 8, 20]])
    assert (batch["labels"][0].tolist(), batch["crowd"][0].tolist()) == ([1, 2], [0, 1])


def test_labels_follow_the_rows_that_a_repair_drops():
    for n in range(4):
        points = np.c_[np.arange(5.0 + n), np.zeros(5 + n)]
        points[1, 1] = np.nan
        put(f"points/{n}.npy", points)
        put(f"labels/{n}.npy", np.arange(5 + n))
    fields = {n: {"path": n + "/{n}.npy", "collate": "concat"} for n in ("labels", "points")}
    rules = [{"field": "points", "reason": "non_finite", "action": "drop_rows"}]
    spec = {"fields": fields, "policy": {"rules": rules}}
    assert "`rows_of: points`" in refusal(spec)
    fields["labels"]["rows_of"] = "points"
    (batch,) = batches(spec)
    same(batch["labels"], batch["points"][:, 0])
    assert len(batch["labels"]) == 22


@pytest.mark.parametrize(
    ("keys", "padding"),
    [
        ({"background": 255}, 255),
        ({"background": 255, "transform": [{"lut": {3: 3, 255: -100}}]}, -100),
        ({"background": 255, "pad_value": 0}, 0),
    ],
)
def test_a_mask_is_padded_with_its_background(keys, padding):
    for n in range(2):
        put(f"{n}.png", np.full((8 + n, 8), 3, np.uint8))
    field = {"path": "{n}.png", "role": "mask", "collate": "pad"} | keys
    assert set(np.unique(batches({"fields": {"y": field}})[0]["y"])) == {3, padding}


def test_all_problems_come_at_once_and_check_gives_the_same(cli, write_spec):
    for n in range(4):
        put(f"data/{n}.jpg", noise())
        put(f"data/{n}.png", two_classes())
        put(f"data/{n}.txt", "0.25 0.25 0.5 0.5")
    put("data/9.jpeg", noise())
    put("held.txt", "elsewhere/1")
    fields = {
        "image": {"path": "{n}.jpg", "role": "image"},
        "mask": {"path": "{n}.png"},
        "boxes": {"path": "{n}.txt", "format": "table", "role": "boxes", "collate": "pad"},
    }
    spec = write_spec(root="data", exclude="held.txt", fields=fields, augment=["hflip"])
    lines = refusal(spec).splitlines()
    keys = {line.split(": ")[1] for line in lines}
    assert keys == {"fields.image", "exclude", "fields.mask", "fields.boxes"}
    for said in (cli("check", spec, status=None), cli("load", spec, status=2)):
        assert said.returncode > 0
        assert [line for line in lines if line not in said.stdout + said.stderr] == []
    with pytest.raises(sureload.SpecError, match="`role: mask`"):
        sureload.Dataset(spec)


def test_a_log_of_a_spec_that_is_now_refused_still_replays(cli, root):
    shutil.copytree(root / "tests/golden/v1.guessed", ".", dirs_exist_ok=True)
    released = [json.loads(line) for line in Path("batches.jsonl").read_text().splitlines()]
    assert len(released) == 3
    assert "would leave it behind" in cli("load", "spec.yaml", "--log", "new", status=2).stderr
    for line in released:
        where = ["--epoch", line["epoch"], "--step", line["step"]]
        (rebuilt,) = cli("explain", "logs", *where, "--json", status=None).lines
        assert rebuilt["digest"] == line["digest"]
