import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import sureload
from decoding import SEEDS, check, decode, kept, noise, pick, refusal, same
from PIL import Image

BOXES = np.array([[0, 0.5, 0.25], [1, -2, 1000]])
KITTI = [
    "Car",
    "Van",
    "Truck",
    "Pedestrian",
    "Person_sitting",
    "Cyclist",
    "Tram",
    "Misc",
    "DontCare",
]


@pytest.mark.parametrize("seed", SEEDS)
def test_tables_equal_numpys(seed):
    rng = np.random.default_rng(seed)
    dtype, style = pick(
        rng, ("float64", "%.18e"), ("float32", "%g"), ("int64", "%d"), ("uint8", "%5d")
    )
    separator = pick(rng, " ", "\t", ",", ";")
    values = noise(rng, rng.integers(1, 7, 2), dtype)
    np.savetxt(
        "a.txt", values, style, separator, pick(rng, "\n", "\r\n"), header=pick(rng, "", "x, y")
    )
    expected = np.loadtxt("a.txt", dtype, delimiter=separator.strip() or None, ndmin=2)
    same(decode("a.txt", format="table", dtype=dtype), expected)


@pytest.mark.parametrize(
    "data",
    [
        b"Car 0.5 .25\n\n  Van -2 1e3",
        b"\xef\xbb\xbf0,0.5,0.25,\r\n,,,\r\n1,-2,+1000,\r\n",
        b'"Car";0,5;0,25\r"Van";-2;1000\r',
        "0\t0.5\t0.25\n1\t-2\t1000\n".encode("utf-16"),
        b"Boxes, by me\nclass x y\n0 0.5 0.25 # first\n1 -2 1000\n",
    ],
)
def test_tables_as_people_save_them(data):
    Path("a.txt").write_bytes(data)
    same(decode("a.txt", format="table", names=["Car", "Van"]), BOXES)


@pytest.mark.parametrize(
    ("text", "reason", "cause"),
    [
        ("0 1 2\n0 1\n", "shape", "line 2 has 2 values"),
        ("Car 1 2\ncar 1 2\n", "values", 'did you mean "Car"'),
        ("0 0,5 0,25\n", "values", "decimal commas"),
        ("#DIV/0!,1,2\n0,1,2\n", "values", 'line 1 has "#DIV/0!"'),
        ("0;1;2\n#N/A;1;2\n", "values", 'line 2 has "#N/A"'),
        ("0 1 -1.#INF00\n", "values", 'line 1 has "-1.#INF00"'),
        ("Not Found", "suspect", "no numbers"),
        ("\0" * 20, "wrong_format", "all zeros"),
    ],
)
def test_doubtful_tables_name_the_cause(text, reason, cause):
    Path("a.txt").write_text(text)
    error = refusal("a.txt", format="table", names=["Car"])
    assert (error.reason, cause in str(error)) == (reason, True), error


@pytest.mark.parametrize("columns", [{}, {"columns": 3}])
def test_an_empty_table_has_no_rows(columns):
    for name, text in {"a": "", "b": "0 0.5 0.25\n1 -2 1e3\n", "c": "\n"}.items():
        Path(f"{name}.txt").write_text(text)
    field = {"path": "{n}.txt", "format": "table", "collate": "concat"} | columns
    [batch] = sureload.Loader({"root": ".", "fields": {"x": field}}, 3, policy="fail", log=None)
    same(batch["x"], BOXES)
    Path("a.txt").write_text("class,x,y\n")
    assert kept("a.txt", format="table").size == 0
    assert decode("a.txt", format="table", columns=3, header=True).shape == (0, 3)


def test_a_cut_table_takes_a_manifest_and_is_counted_without_one(cli):
    Path("data").mkdir()
    whole = b"0 0.5 0.25\n1 -2 1000\n"
    Path("data/a.txt").write_bytes(whole)
    spec = {"root": "data", "fields": {"x": {"path": "{n}.txt", "format": "table"}}}
    loader = sureload.Loader(spec, log=None)
    list(loader)
    assert (loader.stats.examined, loader.stats.unverified) == (0, 1)
    spec |= {"manifest": "m", "io": {"retries": 0}}
    Path("spec.yaml").write_text(json.dumps(spec))
    cli("index", "spec.yaml")
    for cut in range(len(whole)):
        Path("data/a.txt").write_bytes(whole[:cut])
        with pytest.raises(sureload.BadSample, match=r"a\.txt"):
            sureload.Dataset(spec)[0]


def test_real_kitti_labels(real):
    paths = sorted(real.glob("kitti/**/label_2/*.txt"))
    assert paths
    for path in paths:
        expected = np.loadtxt(path, converters={0: KITTI.index}, ndmin=2)
        same(decode(path, format="table", names=KITTI), expected)


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_json_maps_over_lists(seed):
    rng = np.random.default_rng(seed)
    ids, boxes = noise(rng, 3, "i8"), noise(rng, (3, 4), "f8")
    objects = [
        {"id": id_, "bbox": box} for id_, box in zip(ids.tolist(), boxes.tolist(), strict=True)
    ]
    odd = {"caption": "hi \ud83d", "big": 10**400, "nan": float("nan")}
    Path("a.json").write_text(json.dumps(odd | {"objects": objects}, indent=pick(rng, None, 2)))
    same(decode("a.json", format="json", key="objects.*.id", dtype="int64"), ids)
    check("a.json", boxes, format="json", key="objects.*.bbox")


def test_json_oddities_matter_only_where_they_are_asked_for():
    text = (
        r'{"m":{"a":NaN,"b":1e999,"c":"\ud83d \ud83d\ude00 \\ud83d"},'
        r'"id":9007199254740993,"o":[{"k":1},{}]}'
    )
    Path("a.json").write_text(text)
    assert repr(json.loads(decode("a.json", format="json", key="m"))) == repr(json.loads(text)["m"])
    for key, reason in {"m.b": "overflow", "m.c": "unsupported", "o.*.k": "missing"}.items():
        assert refusal("a.json", format="json", key=key).reason == reason
    with pytest.raises(sureload.SpecError, match="dtype: int64"):
        decode("a.json", format="json", key="id")
    assert decode("a.json", format="json", key="id", dtype="int64") == 2**53 + 1
    assert decode("a.json", format="json", key="id", dtype="float64") == 2**53


def photos(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(exist_ok=True, parents=True)
        Image.new("RGB", (4, 4)).save(path)
    return {"root": ".", "fields": {"x": {"path": "{c}/{n}.jpg"}, "y": {"class": "{c}"}}}


@pytest.mark.parametrize("make", [sureload.Dataset, sureload.Loader])
def test_labels_do_not_shift(make):
    spec = photos("a/0.jpg", "a/0.png", "c/0.JPG")
    assert [*make(spec).classes.values()] == [["a", "c"]]
    Path("b").mkdir()
    assert [*make(spec).classes.values()] == [["a", "b", "c"]]
    with pytest.raises(sureload.SpecError, match=r"2 files with another ending, such as b/0\.png"):
        make(photos("b/0.png", "c/1.jpeg"))


def test_a_table_in_another_encoding():
    np.save("café.npy", np.ones(3))
    Path("t.csv").write_text("file,note\ncafé.npy,größe\n", "cp1252")
    fields = {"x": {"path": "{file}"}, "note": {"value": "{note}"}}
    with pytest.raises(sureload.SpecError, match=r"t\.csv:2.*not UTF-8.*encoding"):
        sureload.Dataset({"samples": "t.csv", "fields": fields})
    with pytest.raises(sureload.SpecError, match="not UTF-8"):
        sureload.Dataset({"samples": "t.csv", "fields": {"note": fields["note"]}})
    assert (
        sureload.Dataset({"samples": "t.csv", "fields": fields, "encoding": "windows-1252"})[0][
            "note"
        ]
        == "größe"
    )
    for encoding, cause in {"ascii": "not valid ascii", "klingon": "klingon"}.items():
        with pytest.raises(sureload.SpecError, match=cause):
            sureload.Dataset({"samples": "t.csv", "fields": fields, "encoding": encoding})


@pytest.mark.parametrize(("stored", "asked"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_name_in_another_unicode_form_is_told(stored, asked):
    np.save(unicodedata.normalize(stored, "café.npy"), np.ones(3))
    error = refusal(unicodedata.normalize(asked, "café.npy"))
    assert (error.reason, f"Unicode form ({stored})" in str(error)) == ("missing", True)
    assert "Unicode" not in str(refusal("thé.npy"))


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u202f", "'"])
@pytest.mark.parametrize(("separator", "point"), [(";", ","), (",", "."), ("\t", ".")])
def test_a_space_between_thousands_is_part_of_the_number(mark, separator, point):
    text = "x|y\n1_200|3\n-45_000.5|1_234_567\n"
    marks = {ord("|"): separator, ord("_"): mark, ord("."): point}
    Path("a.txt").write_text(text.translate(marks))
    same(decode("a.txt", format="table"), [[1200, 3], [-45000.5, 1234567]])


@pytest.mark.parametrize(
    "text", ["100,200 300,400", "10 200, 30 400", "10 200; 30 400\n1 000;2 000"]
)
def test_what_may_be_a_list_of_points_is_not_taken_for_thousands(text):
    Path("a.txt").write_text(text + "\n")
    with pytest.raises(sureload.SpecError, match="one number or two"):
        decode("a.txt", format="table")


def test_spaces_between_tabs_that_could_part_cells_need_columns():
    Path("a.txt").write_text("1 200\t3\n4 500\t6\n")
    with pytest.raises(sureload.SpecError, match="columns"):
        decode("a.txt", format="table")
    same(decode("a.txt", format="table", columns=2), [[1200.0, 3], [4500, 6]])
    same(decode("a.txt", format="table", columns=3), [[1.0, 200, 3], [4, 500, 6]])
    Path("a.txt").write_text("1 200\t3\n4 50\t6\n")
    same(decode("a.txt", format="table"), [[1.0, 200, 3], [4, 50, 6]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1 200", "3", "-45 000"], [1200, 3, -45000]),
        (["1\u202f200,5", "3,25", "7"], [1200.5, 3.25, 7]),
        (["1 200", "3 14", "7 8 9"], ["1 200", "3 14", "7 8 9"]),
    ],
)
def test_thousands_in_a_table_of_samples(cells, expected):
    Path("t.csv").write_text("n;count\n" + "".join(f"a{i};{c}\n" for i, c in enumerate(cells)))
    samples = sureload.Dataset({"samples": "t.csv", "fields": {"c": {"value": "{count}"}}})
    assert [samples[i]["c"] for i in range(3)] == expected
