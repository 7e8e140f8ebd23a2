"""A file is named on evidence against it, and on nothing else."""

import json
import os
import pickle
import random
import signal
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import real_formats as real
import sureload
import torch
from PIL import Image
from sureload.torch import DataLoader
from toy_datasets import Calls, segfault

COUNT, ODD = 40, 7


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    for i in range(COUNT):
        real.write_image(f"{i}.jpg", i)
        Path(f"{i}.txt").write_text("1.5")


def photo(index):
    return np.array(Image.open(f"{index}.jpg"))


def run(read, batch_size=4, **options):
    with DataLoader(Calls(read, range(COUNT)), batch_size, policy="skip", **options) as loader:
        return [id_ for _ in loader for id_ in loader.last.ids]


LABELS = {i: 1.0 for i in range(COUNT) if i != ODD}


def label_on_the_same_line(index):
    return photo(index), LABELS[index]


def label_after_a_file_that_no_codec_knows(index):
    scale = float(Path(f"{index}.txt").read_text())
    return scale * LABELS[index]


def label_on_the_line_of_a_file_that_no_codec_knows(index):
    return Path(f"{index}.txt").read_text(), LABELS[index]


def label_that_names_the_photo(index):
    image = photo(index)
    if index not in LABELS:
        raise ValueError(f"no label for {index}.jpg")
    return image


def nan_from_memory(index):
    return photo(index) * LABELS.get(index, np.nan)


def shape_from_memory(index):
    return photo(index), np.ones((1, 4 - (index == ODD)))


def refusal(index):
    if float(Path(f"{index}.txt").read_text()) and index == ODD:
        raise sureload.BadSample("has no boxes")
    return 1


@pytest.mark.parametrize(
    "read",
    [
        label_on_the_same_line,
        label_after_a_file_that_no_codec_knows,
        label_on_the_line_of_a_file_that_no_codec_knows,
        label_that_names_the_photo,
        nan_from_memory,
        shape_from_memory,
        refusal,
    ],
)
def test_sound_file_is_listed_but_not_blamed(cli, faults, read):
    assert ODD not in run(read)
    listed = cli("log", "sureload-logs", "--exclude-list", "--html", "report.html")
    summary = cli("log", "sureload-logs").stdout
    (record,) = faults()
    assert (record["path"], listed.stdout) == (None, "")
    assert record["files"] in ([f"{ODD}.jpg"], [f"{ODD}.txt"])
    assert "1 sample with no evidence" in listed.stderr
    assert f"sample {ODD}, which read {ODD}." in summary
    assert "Bad on disk" not in summary
    assert '"no file"]' in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("ending", "write", "read"),
    [
        ("pkl", lambda p, seed: Path(p).write_bytes(pickle.dumps(real.values(seed))), None),
        ("flac", real.write_audio, real.read_audio),
        ("json", lambda p, _: Path(p).write_text("[1, 2, 3]"), None),
        ("bin", lambda p, seed: real.values(seed)[:33, :4].tofile(p), None),
    ],
)
def test_only_file_of_the_failing_call_is_blamed(faults, ending, write, read):
    for i in range(COUNT):
        write(f"{i}.{ending}", i)
    os.truncate(f"{ODD}.{ending}", os.path.getsize(f"{ODD}.{ending}") // 2)

    def get(index):
        path, first = f"{index}.{ending}", Path(f"{index}.txt").read_text()
        if ending == "pkl":
            with open(path, "rb") as file:
                own = pickle.load(file)
        elif ending == "json":
            text = Path(path).read_text()
            own = json.loads(text)
        else:
            own = read(path) if read else np.fromfile(path, np.float32).reshape(-1, 4)
        return first, own, photo(index)

    assert ODD not in run(get)
    assert [record["path"] for record in faults()] == [f"{ODD}.{ending}"]


@pytest.mark.parametrize("ending", ["npy", "bin", "h5", "pt"])
def test_nan_names_the_file_that_holds_it(faults, ending):
    def read(path):
        if ending == "bin":
            return np.fromfile(path, np.float32)
        return {"npy": np.load, "h5": real.read_h5, "pt": torch.load}[ending](path)

    for i in range(COUNT + 1):
        values = real.values(i)
        values[9, 9] = np.nan if i == ODD else 0
        if ending == "h5":
            with h5py.File(f"{i}.h5", "w") as file:
                file["depth"] = values
        else:
            save = {"npy": lambda v, p: np.save(p, v), "bin": np.ndarray.tofile, "pt": torch.save}
            save[ending](torch.from_numpy(values) if ending == "pt" else values, f"{i}.{ending}")
    assert ODD not in run(lambda i: (photo(i), read(f"{COUNT}.{ending}"), read(f"{i}.{ending}")))
    assert [(r["field"], r["path"]) for r in faults()] == [("2", f"{ODD}.{ending}")]


def test_broken_rule_names_the_mask_and_not_its_photo(faults):
    for i in range(COUNT):
        Image.new("L", (64, 64), 90 if i == ODD else 1).save(f"{i}.png")
    assert (photo(ODD) == 90).any()

    def read(index):
        return photo(index), np.array(Image.open(f"{index}.png").resize((32, 32), 0))

    assert ODD not in run(read, checks={1: {"values": ["0..3"]}})
    assert [record["path"] for record in faults()] == [f"{ODD}.png"]


def asserted(index):
    assert Path(f"{index}.png").exists()
    return photo(index)


def looked_up(index):
    return photo(index), np.arange(256)[cv2.imread(f"{index}.png", cv2.IMREAD_GRAYSCALE)]


def handed_on(index):
    return {"photo": photo(index), "mask": cv2.imread(f"{index}.png")}


@pytest.mark.slow
@pytest.mark.parametrize("collate", [None, list])
@pytest.mark.parametrize("batch_size", [1, 2, 8])
@pytest.mark.parametrize("victim", [0, ODD])
@pytest.mark.parametrize("read", [asserted, looked_up, handed_on])
def test_missing_file_is_named_at_any_batch_size(faults, read, victim, batch_size, collate):
    for i in set(range(COUNT)) - {victim}:
        real.write_image(f"{i}.png", i)
    assert run(read, batch_size, collate_fn=collate) == [i for i in range(COUNT) if i != victim]
    assert [(r["reason"], r["path"]) for r in faults()] == [("missing", f"{victim}.png")]


class TakesTheNext(Calls):
    def __getitem__(self, index):
        try:
            return np.array(Image.open(f"{index}.jpg"))
        except OSError:
            return self[index + 1]


class LoopsToTheNext(Calls):
    def __getitem__(self, index):
        while not os.path.exists(f"{index}.jpg"):
            index += 1
        return photo(index)


class StepsToTheNext(Calls):
    def __getitem__(self, index):
        if not os.path.exists(f"{index}.jpg"):
            index += 1
        return photo(index)


@pytest.mark.parametrize("kind", [TakesTheNext, LoopsToTheNext, StepsToTheNext])
def test_missing_file_is_named_though_the_dataset_takes_the_next(faults, kind):
    os.remove(f"{ODD}.jpg")
    assert len(list(DataLoader(kind(None, range(COUNT)), policy="skip"))) == COUNT - 1
    assert [(r["reason"], r["path"]) for r in faults()] == [("missing", f"{ODD}.jpg")]


class AsksOpenCvForTheNext(Calls):
    def __getitem__(self, index):
        image = cv2.imread(f"{index}.jpg")
        return self[index + 1] if image is None else image


def test_swap_is_seen_behind_a_c_library_too(faults):
    os.remove(f"{ODD}.jpg")
    assert len(list(DataLoader(AsksOpenCvForTheNext(None, range(COUNT)), policy="skip"))) == 39
    assert [(r["reason"], r["path"]) for r in faults()] == [("missing", f"{ODD}.jpg")]


class LooksInACacheFirst(Calls):
    def __getitem__(self, index):
        if os.path.exists(f"cache/{index}.jpg"):
            return photo(f"cache/{index}")
        index = self.arguments[index]
        return photo(index)


def test_new_index_after_a_miss_in_a_cache_is_no_swap(faults):
    assert len(list(DataLoader(LooksInACacheFirst(None, range(COUNT)[::-1])))) == COUNT
    assert faults() == []


def test_kill_from_outside_names_no_file(faults):
    def read(index):
        image = photo(index)
        if index == ODD:
            os.kill(os.getpid(), signal.SIGKILL)
        return image

    assert ODD not in run(read, num_workers=1)
    assert [(r["reason"], r["path"], r["files"]) for r in faults()] == [("crash", None, ["7.jpg"])]


def test_file_with_a_default_of_its_kind_is_optional(faults):
    calls = []

    def read(index):
        calls.append(index)
        for name in (f"own_{index}.txt", f"{index}.txt"):
            if os.path.exists(name):
                return Path(name).read_text()

    assert (run(read), calls, faults()) == (list(range(COUNT)), list(range(COUNT)), [])


def test_file_that_most_samples_lack_is_optional(faults):
    for i in range(0, COUNT, 3):
        real.write_image(f"{i}.png", i)
    assert run(handed_on, 1, collate_fn=list) == list(range(COUNT))
    assert faults() == []


def test_optional_file_does_not_explain_another_failure(faults):
    def read(index):
        return os.path.exists(f"{index}.cache"), LABELS[index]

    run(read)
    assert [(r["reason"], r["path"]) for r in faults()] == [("exception", None)]


def test_second_try_that_passes_by_chance_is_retried_and_not_recovered(cli, faults):
    draws = random.Random(0)
    assert run(lambda i: photo(i) * (np.nan if draws.random() < 0.05 else 1.0)) == list(
        range(COUNT)
    )
    summary = cli("log", "sureload-logs").stdout
    assert ("retried" in summary, "storage failed" in summary) == (True, False)
    assert {(r["event"], r["path"]) for r in faults()} == {("retried", None)}


def test_crash_names_no_file_among_several(faults):
    def read(index):
        sample = photo(index), Path(f"{index}.txt").read_text()
        return segfault() if index == ODD else sample

    assert ODD not in run(read, num_workers=1)
    assert [(r["reason"], r["path"], r["files"]) for r in faults()] == [
        ("crash", None, [f"{ODD}.jpg", f"{ODD}.txt"])
    ]
