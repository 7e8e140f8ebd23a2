"""Specs, tables and exclude lists as editors and spreadsheets save them."""

import struct
from pathlib import Path

import pytest

SPEC = """root: data
samples: table.csv
exclude: bad.txt
fields:
  points: {path: '{route}/lidar/{frame}.bin', format: raw, dtype: float32}
  speed: {value: '{speed}'}
  route: {class: '{route}'}
"""
TABLE = "route,frame,speed\na/x,0007,1.5\na/x,0010,-0.25\nb/x,0123,1234.5\nb/x,0124,2\n"
EXCLUDE = "a/x/lidar/0010.bin\nb/x/0124\n"

ANY_FILE = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last newline": lambda text: text.strip().encode(),
    "Windows separators": lambda text: text.replace("/", "\\").encode(),
}
SEMICOLONS = TABLE.replace(",", ";").replace(".", ",")
TABLES = {
    "semicolons and decimal commas": SEMICOLONS,
    "and thousands marks": SEMICOLONS.replace("1234", "1.234"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted thousands": TABLE.replace("1234.5", '"1,234.5"'),
    "title": "Frames of the drive, exported\n,,\n" + TABLE,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty cells as rows": TABLE.replace("\nb", "\n,,\nb"),
    "header case and spaces": TABLE.replace("route,frame,speed", " Route ,FRAME, Speed"),
    "leading zeros lost": TABLE.replace(",0007", ",7")
    .replace(",0010", ",10")
    .replace(",012", ",12"),
    "leading zeros in a number": TABLE.replace(",2\n", ",002\n").replace(",1.5", ",01.5"),
}


@pytest.fixture
def load(cli):
    for number, name in enumerate(
        ["a/x/lidar/0007", "a/x/lidar/0010", "b/x/lidar/0123", "b/x/lidar/0124"]
    ):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"data/{name}.bin").write_bytes(struct.pack("f", number))
    for name, text in (("spec.yaml", SPEC), ("table.csv", TABLE), ("bad.txt", EXCLUDE)):
        Path(name).write_text(text)
    return lambda status=0: cli("load", "spec.yaml", "--policy", "fail", "--json", status=status)


@pytest.mark.parametrize("name", ["spec.yaml", "table.csv", "bad.txt"])
@pytest.mark.parametrize("way", ANY_FILE)
def test_any_file(load, name, way):
    clean = load().lines
    Path(name).write_bytes(ANY_FILE[way](Path(name).read_text()))
    assert (load().lines, len(clean)) == (clean, 2)


@pytest.mark.parametrize("name", ["spec.yaml", "table.csv", "bad.txt"])
@pytest.mark.parametrize("encoding", ["utf-16le", "utf-16be"])
def test_utf16_with_no_mark_is_named_and_not_guessed(load, name, encoding):
    clean = load().lines
    Path(name).write_bytes(Path(name).read_text().encode(encoding))
    error = load(status=2).stderr
    assert f"{name}:1: " in error
    assert "UTF-16 with no byte-order mark" in error
    if name == "table.csv":
        Path("spec.yaml").write_text(f"{SPEC}encoding: {encoding}\n")
        assert load().lines == clean


@pytest.mark.parametrize("way", TABLES)
def test_tables(load, way):
    clean = load().lines
    Path("table.csv").write_text(TABLES[way])
    assert load().lines == clean


@pytest.mark.parametrize(
    "listing",
    [
        SPEC,
        SPEC.replace("samples: table.csv\n", "")
        .replace("{route}/", "{route**}/")
        .replace("{speed}", "{frame}"),
    ],
)
def test_an_extension_in_upper_case_beside_one_in_lower(load, cli, listing):
    Path("spec.yaml").write_text(listing)
    clean = load().lines
    Path("data/b/x/lidar/0123.bin").rename("data/b/x/lidar/0123.BIN")
    assert load().lines == clean
    cli("index", "data", "--manifest", "manifest")
    Path("spec.yaml").write_text(listing + "manifest: manifest\n")
    assert load().lines == clean
    Path("data/b/x/lidar/0123.BIN").write_bytes(bytes(4))
    assert "checksum" in load(status=1).stderr


def test_what_is_truly_ambiguous_is_named(load):
    Path("table.csv").write_text('route,frame,speed\na/x,0007,3\na/x,0010,"1,234"\n')
    assert (
        'table.csv:3: "1,234" in the column "speed" may have a decimal mark or'
        in load(status=2).stderr
    )
    for mark, cells in ((",", ["1.234", "2.500", '"1,5"']), (";", ["1.25", "2.5", "1,234"])):
        rows = [("route", "frame", "speed"), *(("a/x", "0007", cell) for cell in cells)]
        Path("table.csv").write_text("\n".join(map(mark.join, rows)))
        assert "may have a decimal mark" in load(status=2).stderr
    Path("table.csv").write_text(TABLES["leading zeros lost"])
    Path("data/a/x/lidar/007.bin").write_bytes(bytes(4))
    assert "lost its leading zeros, and the files have 3 or 4 digits" in load(status=2).stderr


def test_classes_that_differ_only_in_case_are_refused(load):
    Path("data/A").symlink_to("a")
    Path("table.csv").write_text(TABLE + "A/x,0007,1\n")
    assert '"A/x" and "a/x" differ only in case' in load(status=2).stderr
