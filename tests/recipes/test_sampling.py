"""Which samples there are, and how often: windows, include, split, weights and COCO."""

import collections
import json
from pathlib import Path

import numpy as np
import pytest
import sureload
from recipe_tools import faults, photo, same, stored


def write(*names, bad=()):
    for name in names:
        path = Path(f"data/{name}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\xff\x00" if name in bad else name.encode())


def text(path):
    return {"path": path, "format": "text"}


def load(fields=None, options=None, **spec):
    fields = fields or {"now": text("{route}/{frame}.txt")}
    return sureload.Loader({"root": "data", "fields": fields, **spec}, **(options or {}))


def names(loader):
    return [name for _ in loader for name in loader.last.names]


WINDOW = {
    "now": text("{route}/{frame}.txt"),
    "past": text("{route}/{frame-2}.txt"),
    "next": text("{route}/{frame+1}.txt"),
}


def test_windows_keep_the_width_and_stay_within_their_sequence():
    write(*(f"a/{i:04}" for i in range(997, 1002)), *(f"b/{i}" for i in range(8, 13)), "c/1", "c/2")
    loader = load(WINDOW, {"policy": "fail"})
    assert [(b["past"][0], b["now"][0], b["next"][0]) for b in loader] == [
        ("a/0997", "a/0999", "a/1000"),
        ("a/0998", "a/1000", "a/1001"),
        ("b/8", "b/10", "b/11"),
        ("b/9", "b/11", "b/12"),
    ]
    assert loader.last.names == ["b/11"]


def test_a_gap_inside_a_sequence_is_missing():
    write(*(f"a/{i}" for i in range(10) if i != 5))
    assert names(load(WINDOW, {"policy": "skip"})) == ["a/2", "a/3", "a/6", "a/8"]
    assert [(f["name"], f["reason"], f["path"]) for f in faults()] == [
        (name, "missing", "a/5.txt") for name in ("a/4", "a/7")
    ]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "rows"])
@pytest.mark.parametrize("own_column", [False, True])
def test_offsets_in_a_table_give_way_to_a_column_of_that_name(kind, own_column):
    write("a/1", "a/2", "a/3")
    rows = [{"route": "a", "frame": i} | ({"frame-1": 3} if own_column else {}) for i in (1, 2)]
    Path("csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [rows[0], *(r.values() for r in rows)])
    )
    Path("jsonl").write_text("\n".join(map(json.dumps, rows)))
    fields = {"now": WINDOW["now"], "past": text("{route}/{frame-1}.txt")}
    loader = load(fields, {"samples": rows if kind == "rows" else kind})
    assert [b["past"][0] for b in loader] == (["a/3", "a/3"] if own_column else ["a/1"])


def test_a_name_with_a_minus_is_no_offset_without_its_base():
    write("a/x")
    assert names(load({"now": text("{route}/{cam-1}.txt")})) == ["a/x"]


def test_frames_that_are_no_numbers_are_explained():
    write("a/f1", "a/f2")
    with pytest.raises(sureload.SpecError, match='to be a whole number, and not "f1"'):
        load(WINDOW)


def test_a_manifest_lists_all_parts_and_the_ends_of_sequences(cli, write_spec):
    write(
        *(f"{kind}/{route}/{i}" for kind in ("rgb", "flow") for route in "abcdef" for i in range(4))
    )
    fields = {"now": text("rgb/{route}/{frame}.txt"), "past": text("flow/{route}/{frame-1}.txt")}
    parts = [{"part": part, "by": "{route}"} for part in ([0, 0.5], [0.5, 1])]
    cli("index", write_spec(root="data", fields=fields, manifest="m", split=parts[0]))
    for split in parts:
        loader = load(fields, split=split, manifest="m")
        assert names(loader) == names(load(fields, split=split))
        assert loader.stats.unverified == 0


def test_include_takes_names_and_paths_and_refuses_the_rest():
    write("a/1", "a/2", "b/1", "c/1", "c/2")
    Path("list").write_bytes(
        b"\xef\xbb\xbf# train\r\nc/2\r\n\r\n .\\a\\1.txt \r\nc/1\r\ngone/7\r\n"
    )
    Path("out").write_text("c/1")
    fields = {"now": WINDOW["now"], "town": {"class": "{route}"}}
    with pytest.raises(sureload.SpecError, match=r'1 line, such as "gone/7".*listing: found'):
        load(fields, include="list", exclude="out")
    loader = load(fields, include="list", exclude="out", listing="found")
    assert [(b["now"][0], b["town"][0]) for b in loader] == [("a/1", 0), ("c/2", 2)]

    Path("list").write_text("1.jpg")
    with pytest.raises(sureload.SpecError, match=r'lists no sample.*such as "a/1"'):
        load(include="list")


def test_windows_bring_in_no_neighbour_of_an_included_file_and_keep_the_classes(caplog):
    write("a/1", *(f"b/{i}" for i in range(12)))
    Path("list").write_text("b/0.txt\nb/5.txt\nb/6.txt")
    fields = WINDOW | {"town": {"class": "{route}"}}
    assert [(b["now"][0], b["town"][0]) for b in load(fields, include="list")] == [
        ("b/5", 1),
        ("b/6", 1),
    ]
    assert caplog.text == ""


def test_parts_of_a_split_are_disjoint_whole_and_stable():
    def part(start, end, **by):
        return set(names(load(split={"part": [start, end], **by}, options={"batch_size": 100})))

    write(*(f"r{route}/{i}" for route in range(100) for i in range(3)))
    train, rest = part(0, 0.8, by="{route}"), part(0.8, 1, by="{route}")
    assert (len(train | rest), len(train & rest)) == (300, 0)
    assert not {n.split("/")[0] for n in train} & {n.split("/")[0] for n in rest}
    assert 30 < len(rest) < 90
    by_name = part(0.8, 1)
    assert len({n.split("/")[0] for n in by_name}) > len(by_name) / 2
    write(*(f"s{route}/0" for route in range(50)))
    assert {n for n in part(0.8, 1, by="{route}") if n[0] == "r"} == rest
    assert {n for n in part(0.8, 1) if n[0] == "r"} == by_name


def test_substitutes_never_cross_a_split():
    everything = [f"r{route}/{i}" for route in range(10) for i in range(10)]
    write(*everything, bad=everything[::2])
    options = {"policy": {"budget": "none"}, "shuffle": True}
    seen = [
        set(names(load(split={"part": part, "by": "{route}"}, options=options)))
        for part in ([0, 0.5], [0.5, 1])
    ]
    assert sum(f["event"] == "rejected" for f in faults()) >= 50
    assert (seen[0] | seen[1], seen[0] & seen[1]) == (set(everything[1::2]), set())


def test_weights_draw_with_replacement_and_substitutes_follow_them():
    write("a/0", "a/1", "a/2", "a/3", bad=["a/3"])
    Path("t.csv").write_text("route;frame;w\na;0;0,5\na;1;0\na;2;1,5\na;3;2\n")
    loader = load(
        samples="t.csv", weights="{w}", options={"policy": {"budget": "none"}, "batch_size": 4}
    )
    counts = collections.Counter(name for _ in range(200) for name in names(loader))
    assert set(counts) == {"a/0", "a/2"}
    assert counts["a/0"] == pytest.approx(200, abs=45)
    assert counts.total() == 800


@pytest.mark.parametrize("balance", ["town", "{route}"])
def test_balance_draws_each_class_equally_often(balance):
    write(*(f"a/{i}" for i in range(270)), *(f"b/{i}" for i in range(29)), "c/0")
    loader = load(
        {"now": WINDOW["now"], "town": {"class": "{route}"}},
        {"batch_size": 300},
        weights={"balance": balance},
    )
    epochs = [batch["town"] for _ in range(4) for batch in loader]
    np.testing.assert_allclose(np.bincount(np.concatenate(epochs)), 400, atol=60)
    assert len({epoch.tobytes() for epoch in epochs}) == 4


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("-1", r"t.csv:3 has the weight -1"),
        ("", "t.csv:3 has no value"),
        ("n/a", "t.csv:3: .* is not a number"),
        ("0", "add up to 0"),
    ],
)
def test_bad_weights_name_their_row(cell, message):
    write("a/0", "a/1")
    Path("t.csv").write_text(f"route,frame,w\na,0,0\na,1,{cell}\n")
    with pytest.raises(sureload.SpecError, match=f"weights: .*{message}"):
        load(samples="t.csv", weights="{w}")


def test_weights_go_with_no_sampler_and_no_other_state():
    write("a/1", "a/2")
    with pytest.raises(sureload.SpecError, match="not both"):
        load(weights="{frame}", options={"sampler": [0]})
    with pytest.raises(sureload.SpecError, match="must name a `class` or `value` field"):
        load(weights={"balance": "now"})
    with pytest.raises(sureload.SpecError, match="dataset"):
        load(weights="{frame}").load_state_dict(load().state_dict())


COCO_FIELDS = {
    name: {"value": f"{{{name}}}", "collate": "list"}
    for name in ("file_name", "image_id", "boxes", "labels", "iscrowd")
}


def coco(images, annotations):
    document = {
        "info": {"images": [1]},
        "annotations": annotations,
        "images": images,
        "categories": [{"id": 3}],
    }
    Path("coco.json").write_text(json.dumps(document))
    return {"coco": "coco.json"}


def test_coco_gives_what_pycocotools_does():
    from pycocotools.coco import COCO

    rng = np.random.default_rng(0)
    images = [{"id": int(i), "file_name": f"{i}.jpg"} for i in rng.permutation(900)[:20]]
    annotations = [
        {
            "segmentation": [[1, 2, 3, 4]] if i % 5 else {"counts": [1], "size": [1, 1]},
            "id": i,
            "image_id": images[rng.integers(18)]["id"],
            "bbox": rng.uniform(1, 99, 4).round(2).tolist(),
            "category_id": int(rng.integers(1, 91)),
            "iscrowd": int(i % 5 == 0),
        }
        for i in range(70)
    ]
    dataset = sureload.Dataset({"samples": coco(images, annotations), "fields": COCO_FIELDS})
    theirs = COCO("coco.json")
    assert len(dataset) == 20
    for index, image in enumerate(images):
        ours, objects = dataset[index], theirs.loadAnns(theirs.getAnnIds(image["id"]))
        assert (ours["file_name"], ours["image_id"]) == (image["file_name"], image["id"])
        same(
            ours["boxes"],
            np.array([o["bbox"] for o in objects], np.float32).reshape(-1, 4),
            strict=True,
        )
        same(ours["labels"], np.array([o["category_id"] for o in objects], np.int64), strict=True)
        same(ours["iscrowd"], [o["iscrowd"] for o in objects])


def test_coco_takes_numbers_as_converters_write_them():
    annotation = {"image_id": 7.0, "bbox": ["1", 2.5, "3.5", 4], "category_id": 3.0}
    samples = coco([{"id": "7", "file_name": "a"}], [annotation])
    sample = sureload.Dataset({"samples": samples, "fields": COCO_FIELDS})[0]
    assert (sample["boxes"].tolist(), sample["labels"].tolist()) == ([[1, 2.5, 3.5, 4]], [3])


def test_coco_boxes_are_xywh_and_a_bad_annotation_costs_one_sample():
    good = {"image_id": 0, "bbox": [10, 20, 5, 6], "category_id": 3}
    annotations = [
        good,
        good | {"image_id": 1, "bbox": [1]},
        {"image_id": 2, "bbox": [1, 2, 3, 4]},
        good | {"image_id": 9},
    ]
    fields = {
        "image": stored("x", photo(), role="image"),
        "boxes": {"value": "{boxes}", "role": "boxes", "collate": "pad"},
        "labels": {"value": "{labels}", "rows_of": "boxes", "collate": "pad"},
    }
    samples = coco([{"id": i, "file_name": "x"} for i in range(3)], annotations)
    spec = {"samples": samples, "fields": fields, "augment": {"hflip": 1}}
    with pytest.raises(
        sureload.SpecError, match='1 image that it does not list, such as the image_id "9"'
    ):
        sureload.Loader(spec)
    (batch,) = sureload.Loader(spec | {"listing": "found"}, policy="skip")
    same(batch["boxes"], [[[113, 20, 5, 6]]])
    assert [(f["id"], f["field"], f["reason"]) for f in faults()] == [
        (1, "boxes", "non_finite"),
        (2, "labels", "missing"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [{"id": 1', "no whole JSON"),
        ("[1, {}]", 'no "images"'),
        ('{"images": [{"id": 1}, {"id": 1}]}', r"images\[1\] needs"),
        ("[" * 9999, "nests deeper than 200 levels"),
    ],
    ids=range(4),
)
def test_what_is_no_coco_file_is_named(content, message):
    Path("coco.json").write_text(content)
    with pytest.raises(sureload.SpecError, match=f"coco.json: .*{message}"):
        sureload.Loader({"samples": {"coco": "coco.json"}, "fields": COCO_FIELDS})
