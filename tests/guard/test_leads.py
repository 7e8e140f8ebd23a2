"""What `explain()` says of either loader, and `"*"` in `checks`."""

import gc
from pathlib import Path

import numpy as np
import pytest
import sureload
import sureload.torch
import torch
from sureload.torch import DataLoader
from torch.utils.data import Dataset, TensorDataset

ODD = 37


def usual(index, rows=6):
    return np.random.default_rng(index).random((rows, 4), np.float32) + 0.5


ODDITIES = {
    "is 0 throughout": np.zeros((6, 4)),
    "is 1 throughout": np.ones((6, 4)),
    "is empty": np.zeros((0, 4)),
    "reaches 70000, which is Inf in float16": usual(0) * 0 + [1, 1, 1, 7e4],
    "holds 1e-09, which is 0 in float16": usual(0) * 0 + [1, 1, 1, 1e-9],
    "reaches 255, far outside the usual 0.5": usual(0) * 0 + [0, 1, 2, 255],
    "reaches -900, far outside the usual 0.5": usual(0) * 0 + [-900, 1, 1, 1],
    "holds 6 NaN or Inf": usual(0) * [1, 1, 1, np.nan],
}


class Files(Dataset):
    def __init__(self, odd=None):
        Path("data").mkdir()
        for index in range(48):
            array = odd if index == ODD and odd is not None else usual(index)
            np.save(f"data/{index:02}.npy", array.astype("f4"))

    def __len__(self):
        return 48

    def __getitem__(self, index):
        return {"depth": np.load(f"data/{index:02}.npy")}


def loader_of(kind, dataset, size):
    if kind == "native":
        field = {"path": "data/{n}.npy", "collate": "list", "check": {"finite": False}}
        return sureload.Loader({"fields": {"depth": field}}, size)
    options = {"collate_fn": list, "checks": {"*": {"finite": False}}}
    return DataLoader(dataset, size, num_workers=2 * (kind == "workers"), **options)


def up_to_the_odd_one(loader):
    next(None for _ in loader if ODD in loader.last.ids)
    return loader.explain()


@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize("kind", ["guard", "workers", "native"])
@pytest.mark.parametrize("words", ODDITIES)
def test_sample_that_stands_out_is_named_first_and_is_not_rejected(words, kind, size):
    loader = loader_of(kind, Files(ODDITIES[words]), size)
    explanation = up_to_the_odd_one(loader)
    lines = str(explanation).splitlines()
    assert lines[0].startswith(f"Verdict: sample {ODD} stands out: depth {words}")
    assert lines[3].endswith(f"place {ODD % size}: sample {ODD}: data/{ODD}.npy")
    assert [(lead.name, lead.field) for lead in explanation.leads] == [(str(ODD), "depth")]
    assert (explanation.clean, loader.stats.rejected) == (False, 0)


@pytest.mark.parametrize("kind", ["guard", "native"])
def test_sound_data_is_never_called_innocent(kind):
    explanation = up_to_the_odd_one(loader_of(kind, Files(), 8))
    assert str(explanation).startswith("Verdict: no fault found by these checks")
    assert explanation.clean and "diagnose" in str(explanation).splitlines()[-1]


def test_lead_of_an_earlier_batch_is_told_apart():
    loader = loader_of("guard", Files(ODDITIES["is 0 throughout"]), 4)
    list(loader)
    assert loader.explain().verdict.startswith(f"sample {ODD}, of the earlier step 9, stands out")


SOUND = {
    "token ids": lambda rng: rng.integers(0, 250_000, 64),
    "class ids": lambda rng: int(rng.integers(1000)),
    "rare flag": lambda rng: int(rng.random() < 0.05),
    "normal": lambda rng: rng.normal(size=16) * rng.uniform(0.5, 5),
    "numbers": lambda rng: float(rng.normal()),
    "long tail": lambda rng: float(rng.lognormal(0, 1)),
    "masks, often blank": lambda rng: rng.integers(0, 2, 64) * int(rng.random() < 0.4),
    "boxes, often none": lambda rng: rng.random((rng.integers(0, 2) * 3, 4)),
    "always one value": lambda rng: np.ones(4),
    "attention masks": lambda rng: (np.arange(16) < rng.integers(6, 17)).astype(int),
    "masks, some with an ignore label": lambda rng: np.append(
        rng.integers(0, 21, 64), 255 * (rng.random() < 0.15)
    ),
    "sound": lambda rng: rng.normal(size=4000).astype("f4") * rng.uniform(0.01, 0.3),
}


@pytest.mark.parametrize("kind", SOUND)
def test_usual_variety_gives_no_lead(kind):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        loader = DataLoader(
            [{"x": SOUND[kind](rng)} for _ in range(256)], 32, collate_fn=list, log=None
        )
        list(loader)
        assert loader.explain().clean, loader.explain()
        assert loader.last.fields["x"].fits_float16


def test_what_all_samples_have_is_said_once_and_blames_none():
    loader = DataLoader([{"time": 1.6e9 + i, "x": usual(i)} for i in range(32)], 8)
    list(loader)
    explanation = loader.explain()
    assert explanation.leads == [] and not explanation.clean
    assert (
        "many samples hold values that are Inf in float16 in time (32 of 32" in explanation.verdict
    )


class Driving(Dataset):
    """31 fields from several files, and much that is odd."""

    def __init__(self):
        Path("route").mkdir()
        self.files = [f"route/camera_{'long_' * 6}{number}.npy" for number in range(12)]
        for name in self.files:
            np.save(name, usual(0))

    def __len__(self):
        return 160

    def __getitem__(self, index):
        base = sum(np.load(name) for name in self.files)
        fields = {f"field_{n}": base * usual(index) * (index % 31 != n) for n in range(27)}
        odd = {"time": 1.6e9, "tiny": base * 1e-12, "speed": base * np.nan}
        return fields | odd | {"handle": iter([])}


@pytest.mark.parametrize("size", [1, 8, 32])
def test_thirty_one_fields_fit_a_screen(size):
    loader = DataLoader(Driving(), size, collate_fn=len, checks={"speed": {"finite": False}})
    list(loader)
    lines = str(loader.explain()).splitlines()
    assert len(loader.last.fields) + len(loader.last.uninspected) == 31
    assert len(lines) <= 25 and max(map(len, lines)) <= 160, "\n".join(lines)
    assert "stands out" in lines[0] and "  handle: NOT INSPECTED" in lines


def test_names_cannot_add_lines_or_show_a_login():
    key = "a\nb\x1b[2J https://user:secret@host/x?token=1"
    loader = DataLoader([{key: usual(i) * (i != 5)} for i in range(8)], 8)
    list(loader)
    text = str(loader.explain())
    assert "a\\nb\\x1b[2J" in text.splitlines()[0] and "secret" not in text


def test_batch_that_came_ready_made_blames_no_one_sample():
    class Whole(Dataset):
        def __len__(self):
            return 32

        def __getitems__(self, keys):
            return {"x": np.array([usual(i) * (1e6 if i == 30 else 1) for i in keys])}

    loader = DataLoader(Whole(), 4, collate_fn=lambda batch: batch)
    list(loader)
    assert loader.explain().verdict.startswith("the batch stands out: x reaches")


def test_files_of_one_call_for_a_batch_are_not_laid_at_one_sample():
    class Together(Files):
        def __getitems__(self, keys):
            return [self[key] for key in keys]

    explanation = up_to_the_odd_one(DataLoader(Together(ODDITIES["is 0 throughout"]), 2))
    assert "sample 37, loaded in one call with its batch: data/36.npy, data/37.npy" in str(
        explanation
    )


def test_sample_of_a_stream_stands_out():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            for index in range(16):
                depth = usual(index) * (index != 14)
                yield depth, index

    loader = DataLoader(Stream(), 4)
    list(loader)
    assert loader.explain().verdict.startswith(
        "item 14 of the stream stands out: depth (0) is 0 throughout"
    )


@pytest.mark.parametrize("buffer", [1, 6])
def test_stream_that_shuffles_its_files_names_none_of_them(buffer):
    files = Files(ODDITIES["is 0 throughout"])

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            held = []
            for index in range(48):
                held.append(files[index])
                if len(held) == buffer:
                    yield held.pop(0)

    loader = DataLoader(Stream(), 4)
    text = str(up_to_the_odd_one(loader))
    assert "item 37 of the stream stands out" in text
    assert "then reading data/37.npy" in text if buffer == 1 else ".npy" not in text


def test_odd_sample_of_a_small_dataset_still_stands_out_after_many_epochs():
    loader = loader_of("guard", Files(ODDITIES["is 0 throughout"]), 4)
    for _ in range(5):
        list(loader)
    assert up_to_the_odd_one(loader).verdict.endswith("is 0 throughout, unlike the 47 others")


def test_verdict_says_that_collate_fn_comes_after_the_checks():
    assert "float16 before collate_fn" in up_to_the_odd_one(loader_of("guard", Files(), 8)).verdict


def test_dropped_loader_still_explains():
    with sureload.torch.install() as installation:
        data = TensorDataset(torch.rand(8, 3) * (torch.arange(8) != 6)[:, None])
        list(torch.utils.data.DataLoader(data, 4))
    gc.collect()
    verdict = installation.loaders[0].explain().verdict
    assert verdict.startswith("sample 6 stands out: tensors[0] (0) is 0 throughout")


def mixed(index):
    return {
        "tokens": np.full(4, 200_000),
        "text": "words",
        "label": index % 3,
        "time": 1.6e9,
        "x": [usual(index), usual(index) * (1e5 if index == 5 else 1)],
    }


@pytest.mark.parametrize(
    ("checks", "rejected"),
    [
        ({"*": {"fits": "float16"}, "time": {"fits": None}}, [(5, "x.1", "overflow")]),
        ({"*": {"fits": "bfloat16"}}, []),
        (
            {"*": {"fits": "float16"}, "time": {"fits": "bfloat16"}, "x.*": {"shape": [6, 4]}},
            [(5, "x.1", "overflow")],
        ),
        ({"*": {"values": ["0..1", 200_000]}}, [(2, "label", "values"), (5, "label", "values")]),
        ({"*": {"range": [0.1, None]}, "label": {"range": [0, 2]}}, []),
        ({"*": {"min_nonzero": 0.5}}, []),
    ],
)
def test_star_means_every_field_that_the_rule_can_apply_to(faults, checks, rejected):
    policy = {"on_bad": "skip", "budget": None}
    list(DataLoader([mixed(i) for i in range(8)], 4, checks=checks, policy=policy))
    assert [(r["id"], r["field"], r["reason"]) for r in faults()] == rejected


def test_star_allows_nan_except_where_a_field_says_otherwise(faults):
    samples = [
        {"a": np.nan, "b": np.nan if i == 2 else 1.0, "c": np.array([np.nan], object)}
        for i in range(8)
    ]
    checks = {"*": {"finite": False}, "b": {"finite": True}}
    list(DataLoader(samples, 4, collate_fn=list, checks=checks, policy="skip"))
    assert [(r["id"], r["field"]) for r in faults()] == [(2, "b")]


def test_sample_that_ends_one_epoch_and_begins_the_next_is_not_like_itself():
    data = torch.rand(48, 4) + 1
    data[ODD] = 0
    order = [*(index for index in range(48) if index != ODD), ODD]
    loader = DataLoader(data, 8, sampler=order)
    list(loader)
    order[:8] = [ODD, *range(7)]
    next(iter(loader))
    leads = loader.explain().leads
    assert len(leads) == 2 and all(lead.message.endswith("unlike the 47 others") for lead in leads)
