"""Files that must fit each other: a photo and its labels, two volumes, and recordings."""

import json

import nibabel
import numpy as np
import pytest
import soundfile
import sureload
from PIL import Image, ImageOps
from saving import batches, noise, put, refusal, rejections, same

PAIR = {"image": {"path": "{n}.jpg", "role": "image"}, "mask": {"path": "{n}.png", "role": "mask"}}


def turned(path, orientation, height=24, width=32):
    """Gives it as it is stored, and as viewers show it."""
    exif = Image.Exif()
    exif[274] = orientation
    put(path, noise(height, width), exif=exif)
    return np.array(Image.open(path)), np.array(ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("cached", [False, True])
def test_the_masks_size_says_which_way_up_a_photo_was_labelled(orientation, upright, cached):
    wanted = turned("data/0.jpg", orientation)[upright]
    put("data/0.png", np.zeros(np.floor_divide(wanted.shape[:2], 2), np.uint8))
    spec = {"root": "data", "fields": PAIR, "augment": [{"hflip": 1}]}
    if cached:
        spec["cache"] = {"path": "cache", "bytes": "1GiB", "store": "decoded"}
    for _ in range(2):
        same(batches(spec)[0]["image"][0], wanted[:, ::-1])


@pytest.mark.parametrize(("orientation", "width"), [(3, 32), (2, 32), (6, 24)])
def test_a_rotation_that_no_size_shows_is_rejected_until_exif_is_given(orientation, width):
    for n in range(20):
        stored, upright = turned(f"{n:02}.jpg", orientation if n == 19 else 1, 24, width)
        put(f"{n:02}.png", np.zeros((24, width), np.uint8))
    batches({"fields": PAIR}, policy="skip")
    assert rejections() == [("19", "ambiguous")]
    for exif, wanted in (("apply", upright), ("ignore", stored)):
        fields = PAIR | {"image": PAIR["image"] | {"exif": exif}}
        same(batches({"fields": fields})[-1]["image"][-1], wanted)
    same(batches({"fields": {"image": PAIR["image"]}})[-1]["image"][-1], stored)


def test_boxes_in_a_table_have_no_size_to_decide_by():
    turned("0.jpg", 6)
    put("0.txt", "2 2 9 9")
    boxes = {"path": "{n}.txt", "format": "table", "role": "boxes"}
    assert "`exif: apply`" in refusal({"fields": {"image": PAIR["image"], "boxes": boxes}})


def test_cocos_size_turns_a_photo_or_rejects_it():
    sizes = [(32, 24), (24, 32), (48, 64), (None, None)]
    images = []
    for n, (height, width) in enumerate(sizes):
        turned(f"{n}.jpg", 6 if n < 2 else 1)
        images.append({"id": n, "file_name": f"{n}.jpg", "height": height, "width": width})
    put("coco.json", json.dumps({"images": images, "annotations": []}))
    fields = {"image": {"path": "{file_name}"}, "boxes": {"value": "{boxes}"}}
    loaded = batches({"samples": {"coco": "coco.json"}, "fields": fields}, 1, policy="skip")
    assert [batch["image"].shape[1:3] for batch in loaded] == [(32, 24), (24, 32), (24, 32)]
    assert rejections() == [("2.jpg", "shape")]


def test_a_mask_of_other_proportions_is_rejected_and_many_are_refused():
    for n in range(30):
        put(f"{n}.jpg", noise(75, 100))
        put(f"{n}.png", np.zeros((40, 40) if n == 3 else (37, 50), np.uint8))
    spec = {"fields": PAIR, "augment": [{"resize": [8, 8]}]}
    batches(spec, policy="skip")
    assert rejections() == [("3", "shape")]
    for n in range(30):
        put(f"{n}.png", np.zeros((40, 40), np.uint8))
    rule = {"field": "mask", "reason": "shape", "action": "keep"}
    assert json.dumps(rule) in refusal(spec)
    assert len(batches(spec | {"policy": {"rules": [rule]}})) == 8


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_pair_of_volumes_must_have_one_affine(kind):
    turn = nibabel.eulerangles.euler2mat(0.3, 0.2, -0.1) @ np.diag([-1.5, 1.5, 3])
    affine = nibabel.affines.from_matvec(turn, [10, -20, 30])
    others = {
        1: affine @ np.diag([-1, 1, 1, 1]),
        2: nibabel.affines.from_matvec(turn, [13, -20, 30]),
    }
    for n in range(24):
        nibabel.save(kind(np.zeros((4, 5, 6), "i2"), affine), f"{n}_ct.nii.gz")
        # One has the map as a matrix, and the other as a quaternion.
        labels = kind(np.zeros((4, 5, 6), "u1"), None)
        labels.set_qform(others.get(n, affine), "scanner")
        nibabel.save(labels, f"{n}_seg.nii")
    fields = {"ct": {"path": "{n}_ct.nii.gz"}, "seg": {"path": "{n}_seg.nii"}}
    batches({"fields": fields}, policy="skip")
    assert rejections() == [("1", "shape"), ("2", "shape")]
    fields["seg"]["role"] = "none"
    assert len(batches({"fields": fields})) == 6


@pytest.mark.parametrize("cached", [False, True])
def test_a_recording_of_another_rate_is_rejected_unless_the_rate_is_delivered(cached, tmp_path):
    (tmp_path / "data").mkdir()
    for n in range(20):
        soundfile.write(f"data/{n:02}.flac", np.zeros(100), 44100 if n == 3 else 16000)
    sound = {"path": "{n}.flac"}
    spec = {"root": "data", "fields": {"sound": sound}}
    if cached:
        spec["cache"] = {"path": "cache", "bytes": "1GiB", "store": "decoded"}
    for _ in range(2):
        batches(spec, 1, policy="skip")
    assert rejections() == [("03", "shape")] * 2
    for n in range(8):
        soundfile.write(f"data/{n:02}.flac", np.zeros(100), 44100)
    assert '{path: "{n}.flac", key: rate}' in refusal(spec)
    spec["fields"]["rate"] = sound | {"key": "rate"}
    rates = [batch["rate"] for batch in sureload.Loader(spec, 20)]
    same(rates, [[44100] * 8 + [16000] * 12])
