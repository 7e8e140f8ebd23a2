"""The specs of the workloads that are whole training recipes."""

from typing import Any

_TAIL = [{"normalize": "imagenet"}, "chw"]
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.2, "hue": 0.1}
DETECTION_JITTER = {"brightness": 0.4, "saturation": 0.7, "hue": 0.015}
CROP, CANVAS = 513, 640

FOLDERS = {
    "randaugment": "imagenet",
    "two_view": "imagenet",
    "detection": "imagenet",
    "segmentation": "voc",
}
BATCH_SIZES = {"randaugment": 64, "two_view": 32, "segmentation": 8, "detection": 8}

SPECS: dict[str, dict[str, Any]] = {
    "randaugment": {
        "fields": {
            "image": {
                "path": "{c}/{n}.JPEG",
                "transform": [
                    {"random_resized_crop": 224},
                    "hflip",
                    "rand_augment",
                    *_TAIL,
                    {"random_erasing": 0.25},
                ],
            },
            "label": {"class": "{c}"},
        }
    },
    "two_view": {
        "fields": {
            "views": {
                "path": "{c}/{n}.JPEG",
                "views": 2,
                "transform": [
                    {"random_resized_crop": 224},
                    "hflip",
                    {"random_apply": {"p": 0.8, "steps": [{"color_jitter": JITTER}]}},
                    {"grayscale": 0.2},
                    {"random_apply": {"p": 0.5, "steps": [{"gaussian_blur": 23}]}},
                    {"solarize": {"threshold": 128, "p": 0.1}},
                    *_TAIL,
                ],
            }
        }
    },
    "segmentation": {
        "fields": {
            "image": {"path": "image/{n}.jpg", "role": "image", "transform": _TAIL},
            "mask": {
                "path": "mask/{n}.png",
                "color": "stored",
                "role": "mask",
                "background": 255,
                "check": {"values": ["0..20", 255]},
            },
        },
        "augment": [
            {"random_scale": [0.5, 2]},
            {"random_crop": {"size": CROP, "pad": True}},
            "hflip",
        ],
    },
    "detection": {
        "samples": {"coco": "coco.json"},
        "fields": {
            "image": {
                "path": "{file_name}",
                "role": "image",
                "background": 114,
                "transform": [{"color_jitter": DETECTION_JITTER}, *_TAIL],
            },
            "boxes": {"value": "{boxes}", "role": "boxes", "collate": "pad"},
            "labels": {"value": "{labels}", "rows_of": "boxes", "collate": "pad"},
        },
        "augment": [{"letterbox": CANVAS}, "hflip"],
    },
}
