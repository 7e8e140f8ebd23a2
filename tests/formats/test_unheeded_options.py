"""An option that a file's format has no use for is refused, and never passed over."""

from pathlib import Path

import numpy as np
import pytest
import sureload
from decoding import decode, refusal, same
from real_formats import picture
from small_files import SMALL_FILES

UNKEYED = [
    "baseline.jpg",
    "rgb.png",
    "plain.tif",
    "rgb.jp2",
    "explicit.dcm",
    "depth.pfm",
    "flow.flo",
    "plain.npy",
    "packed.npy.gz",
    "one.nii",
    "label.cls",
]


@pytest.mark.parametrize("name", UNKEYED)
def test_a_key_of_a_file_with_one_array_is_refused(name):
    SMALL_FILES[name][0](name)
    error = refusal(name, key="depth")
    assert (error.reason, "leave `key` out" in str(error)) == ("missing", True)


def test_so_it_is_where_only_a_crop_is_decoded():
    SMALL_FILES["baseline.jpg"][0]("a.jpg")
    assert refusal("a.jpg", key="depth", transform=[{"center_crop": 4}]).reason == "missing"


def test_only_the_field_with_the_key_is_blamed():
    np.save("a.npy", np.ones(3))
    fields = {"whole": {"path": "a.npy"}, "part": {"path": "a.npy", "key": "depth"}}
    with pytest.raises(sureload.BadSample) as caught:
        sureload.Dataset({"root": ".", "fields": fields})[0]
    assert ("part:" in str(caught.value), "whole:" in str(caught.value)) == (True, False)


@pytest.mark.parametrize("color", ["bgr", "gray"])
def test_a_colour_is_refused_where_an_array_would_keep_its_channels(color):
    np.save("a.npy", picture(0))
    assert refusal("a.npy", color=color).reason == "unsupported"
    np.save("a.npy", picture(0)[..., 0])
    same(decode(Path("a.npy"), color=color), picture(0)[..., 0])
