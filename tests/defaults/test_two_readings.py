"""Files and cells that can be read in two ways."""

import json

import numpy as np
import pytest
from PIL import Image
from saving import batches, noise, put, refusal, rejections, same

STAMP = 1_700_000_000_000_000_001
TABLE = {"path": "{n}.txt", "format": "table", "collate": "list"}


@pytest.mark.parametrize("ending", ["tif", "gif", "webp", "png", "avif"])
def test_a_file_of_several_pages_is_not_cut_to_its_first(ending):
    first, second = (Image.fromarray(noise(seed=seed)) for seed in (0, 1))
    for n in range(20):
        put(f"{n:02}.{ending}", first, save_all=n == 5, append_images=[second] * (n == 5))
    field = {"path": "{n}." + ending}
    batches({"fields": {"x": field}}, policy="skip")
    assert rejections() == [("05", "ambiguous")]
    assert len(batches({"fields": {"x": field | {"pages": 0}}})) == 5
    for n in range(9):
        put(f"{n:02}.{ending}", first, save_all=True, append_images=[second])
    assert "`pages: 0`" in refusal({"fields": {"x": field}})


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("Error: could not reach server\n", {"columns": 5}),
        ("Truck\nVan\nCar\n", {"names": ["Car", "Van"]}),
        ("Truck Bus\nVan Car\n", {"names": ["Car", "Van"]}),
        ("n/a n/a\n1 2\n", {}),
        ("the tool has crashed\n1 2\n", {}),
    ],
)
def test_words_that_do_not_show_themselves_a_header_are_rejected(text, keys):
    for n in range(20):
        put(f"{n}.txt", text if n == 3 else " ".join(["1"] * keys.get("columns", 2)))
    batches({"fields": {"y": TABLE | keys}}, policy="skip")
    assert rejections() == [("3", "ambiguous")]


def test_header_settles_it():
    put("0.txt", "speed\n1\n2\n")
    assert "`header: true`" in refusal({"fields": {"y": TABLE}})
    same(batches({"fields": {"y": TABLE | {"header": True}}})[0]["y"][0], [[1], [2]])
    put("0.txt", "x y\n1 2\n")
    same(batches({"fields": {"y": TABLE}})[0]["y"][0], [[1, 2]])
    assert batches({"fields": {"y": TABLE | {"header": False}}}, policy="skip") == []


@pytest.mark.parametrize(
    ("text", "keys"), [(f"{STAMP} 3", {"format": "table"}), (f"[[{STAMP}, 3]]", {"format": "json"})]
)
def test_an_integer_is_not_rounded_unless_the_spec_says_so(text, keys):
    put("0.txt", text)
    field = {"path": "{n}.txt"} | keys
    assert "`dtype: int64`" in refusal({"fields": {"t": field}})
    assert batches({"fields": {"t": field | {"dtype": "int64"}}})[0]["t"][0, 0, 0] == STAMP
    assert batches({"fields": {"t": field | {"dtype": "float64"}}})[0]["t"][0, 0, 0] == float(STAMP)


def column(cells, separator=",", **keys):
    put(
        "t.csv", f"n{separator}y\n" + "".join(f'{n}{separator}"{c}"\n' for n, c in enumerate(cells))
    )
    return {"samples": "t.csv", "fields": {"y": {"value": "{y}", **keys}}}


@pytest.mark.parametrize(
    ("cells", "separator", "keys", "wanted"),
    [
        (["3,10", "3,1", "4", "5", "6"], ",", {}, ["3,10", "3,1", "4", "5", "6"]),
        (["3,1", "1,2,7"], "\t", {}, ["3,1", "1,2,7"]),
        (["3,10", "4"], ",", {"dtype": "float64"}, [3.1, 4]),
        (["3,10", "4,25"], "\t", {}, [3.1, 4.25]),
        (["3,10", "4,5"], ";", {}, [3.1, 4.5]),
        (["1,234.5", "7"], ",", {}, [1234.5, 7]),
        ([2**64 - 1, 2**64 - 3, 1], ",", {}, [2**64 - 1, 2**64 - 3, 1]),
        ([2**64 + 1, 1], ",", {}, [str(2**64 + 1), "1"]),
        ([2**63 + 1, -1], ",", {}, [str(2**63 + 1), "-1"]),
    ],
)
def test_different_cells_stay_different(cells, separator, keys, wanted):
    (batch,) = batches(column(cells, separator, **keys), 9)
    assert np.asarray(batch["y"]).tolist() == wanted


def test_cells_that_may_be_fractions_or_lists_are_refused():
    assert "`dtype: text`" in refusal(column(["3,10", "3,1"], "\t"))


@pytest.mark.parametrize(("odd", "reason"), [(STAMP, "ambiguous"), ("3,10", "dtype")])
def test_a_cell_that_is_no_float_is_rejected_among_floats(odd, reason):
    batches(column([0.5] * 20 + [odd]), policy="skip")
    assert rejections() == [("20", reason)]


@pytest.mark.parametrize("kind", ["table", "json", "auto"])
def test_a_rare_second_row_stops_the_run_wherever_it_is_met(kind):
    ending = {"table": "txt", "json": "json", "auto": "npy"}[kind]

    def write(n, rows):
        boxes = [[0, 0.5, 0.5, 0.1, 0.1]] * rows
        texts = {"table": "0 .5 .5 .1 .1\n" * rows, "json": json.dumps(boxes)}
        put(f"{n:03}.{ending}", texts.get(kind, np.array(boxes)))

    for n in range(200):
        write(n, 1)
    field = {"path": "{n}." + ending, "format": kind}
    errors = set()
    for n in range(12):
        write(n, 2)
        with pytest.raises(Exception, match="`collate: pad`") as caught:
            batches({"fields": {"boxes": field}}, shuffle=True, log=None)
        errors.add(caught.type.__name__)
        write(n, 1)
    # It is before the first batch if the sample is a voter.
    assert errors == {"SpecError", "PolicyError"}
    write(0, 2)
    batches({"fields": {"boxes": field | {"check": {"shape": [1, 5]}}}}, policy="skip")
    assert rejections() == [("000", "shape")]
