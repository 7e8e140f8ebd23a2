"""JSON as Python's json module writes and reads it, wherever a dataset holds it."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import sureload
from decoding import decode, refusal

TEXTS = ["\x015", "\x01NaN", "\x01", "NaN", "-Infinity", "1e999", "\ufdd0d83d", "\\ud83d", '"\0é😀']
NUMBERS = [
    math.nan,
    math.inf,
    -math.inf,
    0,
    -7,
    2**63,
    2**64 - 1,
    0.1,
    5e-324,
    1.7976931348623157e308,
]
ODD = [10**400, -(10**400), "\ud83d", "\ude00", "a\ud83d\ud83d\n", "😀\ud83d"]


def document(rng, depth=3):
    kind = rng.randrange(3) if depth else 0
    if kind == 0:
        return rng.choice([*TEXTS, *NUMBERS, *ODD, None, True, rng.uniform(-1e9, 1e9)])
    items = [document(rng, depth - 1) for _ in range(rng.randrange(5))]
    return items if kind == 1 else {rng.choice([*TEXTS, *ODD[2:]]): item for item in items}


def canonical(value):
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("seed", range(5))
def test_any_document_equals_pythons_and_any_cut_is_found(seed):
    rng = random.Random(seed)
    for _ in range(30):
        text = json.dumps({"x": [document(rng)]}, indent=rng.choice([None, 1]))
        Path("a.json").write_text(text)
        read = decode("a.json", format="json", key="x", dtype="text")
        assert canonical(json.loads(read)) == canonical(json.loads(text)["x"])
        Path("a.json").write_text(text[: rng.randrange(1, len(text))])
        assert refusal("a.json", format="json", key="x").reason == "truncated"


@pytest.mark.parametrize("text", TEXTS)
def test_a_string_stays_a_string(text):
    row = json.dumps({"n": "a", "x": text, "nan": math.nan})
    Path("a.json").write_text(row)
    assert decode("a.json", format="json", key="x") == text
    assert refusal("a.json", format="json", key="x", dtype="float32").reason == "dtype"
    spec = {"samples": "a.json", "fields": {"x": {"value": "{x}"}}}
    assert sureload.Dataset(spec)[0]["x"] == text


def test_numbers_equal_pythons_in_a_file_and_in_a_table():
    row = json.dumps({"x": NUMBERS}).replace(
        "[", "[1e-999, 0e999, -0.0, 1E2, 123456789012345678901, "
    )
    Path("a.json").write_text(row)
    wanted = np.array(json.loads(row)["x"], np.float64).tobytes()
    lax = {"check": {"finite": False}, "dtype": "float64"}
    assert decode("a.json", format="json", key="x", **lax).tobytes() == wanted
    spec = {"samples": "a.json", "fields": {"x": {"value": "{x}"} | lax}}
    assert sureload.Dataset(spec)[0]["x"].tobytes() == wanted


@pytest.mark.parametrize(
    "text",
    [
        b"[1,]",
        b"[01]",
        b"[NInf]",
        b"[NaN.5]",
        b"[nan]",
        b"[Inf]",
        b"[-NaN]",
        b"{} x",
        b'["\xe9"]',
        b'["a\nb"]',
    ],
)
def test_what_python_refuses_is_corrupt(text):
    with pytest.raises(ValueError):
        json.loads(text)
    Path("a.json").write_bytes(text)
    error = refusal("a.json", format="json")
    assert (error.reason, "line 1, column" in str(error)) == ("corrupt", True)


def test_lists_too_deep_for_an_array_cost_their_sample():
    Path("a.json").write_text("[" * 70 + "1" + "]" * 70)
    assert refusal("a.json", format="json").reason == "shape"


def test_endless_odd_values_are_refused_in_bounded_time():
    Path("a.json").write_text(json.dumps({"pad": "a" * 4_000_000, "x": ["\ud83d"] * 9999}))
    assert refusal("a.json", format="json", key="pad").reason == "unsupported"


@pytest.mark.parametrize("rows", [list, lambda rows: dict(enumerate(rows))], ids=["list", "by_id"])
def test_coco_takes_each_annotation_once_whatever_lies_between(rows):
    box = {"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4]}
    annotations = [box, box | {"area": 10**400}, box | {"note": "\ud83d", "area": math.nan}, box]
    images = [{"id": 1, "file_name": "\x015"}]
    text = json.dumps({"images": rows(images), "annotations": rows(annotations)})
    Path("coco.json").write_text(text, "utf-16be")
    fields = {"labels": {"value": "{labels}"}, "file": {"value": "{file_name}"}}
    spec = {"samples": {"coco": "coco.json"}, "encoding": "utf-16be", "fields": fields}
    sample = sureload.Dataset(spec)[0]
    assert (sample["labels"].tolist(), sample["file"]) == ([3] * 4, "\x015")
