"""`diagnose` on batches as others collate them, and the files that it names."""

import collections
import dataclasses
import itertools
import json
import types
from pathlib import Path

import numpy as np
import pytest
import sureload
import torch
from sureload._explaining.history import of_loader
from sureload.torch import DataLoader, diagnose
from sureload.torch._diagnosis.diagnose import diagnose_delivered
from torch.nn.utils.rnn import pad_sequence

Pair = collections.namedtuple("Pair", "x label")


@dataclasses.dataclass
class Holder:
    x: torch.Tensor
    names: list


def rows_of(size, bad):
    """Samples of 1 to 3 rows. A bad one has a 0."""
    return [torch.full((1 + i % 3, 2), float(i != bad) * (i + 1)) for i in range(size)]


def owners(rows):
    return torch.cat([torch.full((len(each),), float(i)) for i, each in enumerate(rows)])


def each_has_its_rows(values, whose, labels):
    # A sample's rows hold its label, so a wrong pairing shows as an error.
    assert ((values[:, 0] == labels[whose.long()]) | (values[:, 0] == 0)).all()
    return values.log().sum()


def labels_of(rows):
    return torch.arange(1.0, len(rows) + 1)


def firsts(rows):
    return torch.stack([each[0] for each in rows])


LAYOUTS = {
    "tuple": (lambda r: [firsts(r), labels_of(r)], lambda b: b[0].log().sum() + b[1].sum()),
    "named": (lambda r: Pair(firsts(r), labels_of(r)), lambda b: b.x.log().sum()),
    "object": (lambda r: Holder(firsts(r), ["a"] * len(r)), lambda b: b.x.log().sum()),
    "mapping": (lambda r: collections.UserDict(x=firsts(r)), lambda b: b.pop("x").log().sum()),
    "numpy": (lambda r: {"x": firsts(r).numpy()}, lambda b: np.log(b["x"]).sum()),
    "list": (list, lambda b: sum(each.log().sum() for each in b)),
    "detection": (
        lambda r: ([torch.ones(3, 4, 4) for _ in r], [{"boxes": each} for each in r]),
        lambda b: sum(i.mean() * t["boxes"].log().sum() for i, t in zip(*b, strict=True)),
    ),
    "time first": (
        lambda r: (pad_sequence(r, padding_value=1).repeat(5, 1, 1), labels_of(r)),
        lambda b: (b[0].log().sum((0, 2)) * b[1]).sum(),
    ),
    "first column": (
        lambda r: (labels_of(r), torch.cat([owners(r)[:, None], torch.cat(r)], 1)),
        lambda b: each_has_its_rows(b[1][:, 1:], b[1][:, 0], b[0]),
    ),
    "counts": (
        lambda r: (labels_of(r), torch.cat(r).flatten(), torch.tensor([x.numel() for x in r])),
        lambda b: each_has_its_rows(b[1][:, None], torch.repeat_interleave(b[2]), b[0]),
    ),
    "owners": (
        lambda r: {"label": labels_of(r), "boxes": torch.cat(r), "batch_idx": owners(r)},
        lambda b: each_has_its_rows(b["boxes"], b["batch_idx"], b["label"]),
    ),
}


@pytest.mark.parametrize("size", [2, 3, 4, 11])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_sample_is_found_however_the_batch_is_laid_out(layout, size):
    collate, step = LAYOUTS[layout]
    for bad in range(size):
        found = diagnose(step, collate(rows_of(size, bad)))
        assert (found.samples, found.error) == ([bad], None), found


def test_list_of_photos_is_not_taken_for_fields_of_three_samples():
    photos = [torch.ones(3, 5 + i, 6) * (i != 6) for i in range(8)]
    layer = torch.nn.Conv2d(3, 1, 1)
    assert diagnose(lambda b: sum(layer(x.log()).mean() for x in b), photos).samples == [6]


def test_field_that_cannot_be_parted_is_named():
    batch = {"x": torch.ones(4, 2), "y": torch.ones(4), "table": torch.tensor([3.0, 0, 2])}
    found = diagnose(lambda b: b["x"].sum() + b["table"].log().sum(), batch)
    assert (found.reproduced, found.samples) == (True, [])
    assert "The cause may be in the field table" in str(found)


def test_batch_whose_parts_all_raise_says_so():
    def step(x):
        assert len(x.unique(dim=0)) == 8, "eight different samples"
        return x.log().sum()

    found = diagnose(step, torch.arange(8.0)[:, None])
    assert (found.reproduced, found.samples) == (True, [])
    assert "No sample was singled out, as a part of the batch raises AssertionError" in str(found)


class Files(torch.utils.data.Dataset):
    def __init__(self, count=32, bad=13):
        Path("data").mkdir()
        self.count = count
        for i in range(count):
            values = np.linspace(i != bad, 2 + i % 7 + i / 64, 3 + i % 5, dtype="f4")
            np.save(f"data/{i:02}.npy", values)

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.from_numpy(np.load(f"data/{index:02}.npy"))


def padded(samples):
    return pad_sequence(samples, batch_first=True, padding_value=1)


def log_of(x):
    return x.log().sum()


def named_files(found):
    return [word for word in str(found).split() if word.endswith(".npy")]


def first_bad(loader):
    return next(batch for batch in loader if not log_of(batch).isfinite())


@pytest.mark.parametrize("workers", [0, 2])
def test_file_is_named_though_collate_fn_sorts_the_batch(workers):
    def by_length(samples):
        return padded(sorted(samples, key=len, reverse=True))

    loader = DataLoader(Files(), 8, collate_fn=by_length, num_workers=workers)
    found = diagnose(log_of, first_bad(loader), loader=loader)
    assert found.samples != [loader.last.ids.index(13)], "the sorting did not move it"
    assert named_files(found) == ["data/13.npy"]


def test_file_is_named_though_the_loader_has_gone_on():
    loader = DataLoader(Files(), 8, collate_fn=padded)
    batches = list(loader)
    found = diagnose(log_of, batches[1], loader=loader)
    assert "epoch 0, step 1, place 5: sample 13: data/13.npy" in str(found)


def test_list_of_samples_is_recognised_though_the_loader_has_gone_on():
    loader = DataLoader(Files(), 8, collate_fn=list)
    found = diagnose(lambda batch: sum(map(log_of, batch)), list(loader)[1], loader=loader)
    assert named_files(found) == ["data/13.npy"] and "not recognised" not in str(found)


def test_transcript_that_is_too_long_for_ctc_is_found_among_joined_targets():
    torch.manual_seed(0)
    counts = torch.tensor([3, 2, 4, 9, 3, 2])
    batch = torch.randn(6, 7, 5), torch.randint(1, 5, (23,)), torch.full((6,), 7), counts

    def step(batch):
        return torch.nn.functional.ctc_loss(batch[0].log_softmax(2).transpose(0, 1), *batch[1:])

    assert step(batch).isinf() and diagnose(step, batch).samples == [3]


def test_batch_that_was_read_ahead_and_rescaled_is_recognised():
    loader = DataLoader(Files(), 8, collate_fn=padded)
    found = diagnose(log_of, list(loader)[1] * 0.37, loader=loader)
    assert named_files(found) == ["data/13.npy"] and "not recognised" not in str(found)


def test_names_of_a_changed_batch_are_given_with_their_condition():
    loader = DataLoader(Files(), 8, collate_fn=padded)
    found = diagnose(log_of, first_bad(loader).sqrt().sin().abs(), loader=loader)
    assert "keeps the order, then:\n  epoch 0, step 1, place 5: sample 13" in str(found)


def test_batch_that_is_older_than_the_files_that_are_remembered_gets_no_name():
    loader = DataLoader(Files(), 4, collate_fn=padded)
    found = diagnose(log_of, list(loader)[3], loader=loader)
    assert (found.samples, named_files(found)) == ([1], []) and "cannot be told" in str(found)


def test_assumed_name_comes_with_the_sample_that_stands_out():
    data = torch.rand(8, 3) + 1
    data[2] = 0
    (batch,) = loader = DataLoader(data, 8, collate_fn=lambda s: torch.stack(s[::-1]).sqrt())
    assert "another of that batch stands out, sample 2" in str(
        diagnose(log_of, batch, None, loader)
    )


@pytest.mark.parametrize("steps", [7, 8, 9])
@pytest.mark.parametrize("batch_first", [True, False])
def test_as_many_time_steps_as_samples_are_not_taken_for_them(batch_first, steps):
    torch.manual_seed(0)
    texts = [torch.randint(1, 50, (length,)) for length in (4, 5, steps, 6, 3, 6, 4, 5)]
    texts[5][2], table = 99, torch.nn.Embedding(50, 2)
    (batch,) = loader = DataLoader(texts, 8, collate_fn=lambda s: pad_sequence(s, batch_first))
    found = diagnose(lambda ids: table(ids).sum(), batch, table, loader)
    assert found.samples == [5] and "not recognised" not in str(found)
    assert "place 5: sample 5" in str(found)


@pytest.mark.parametrize("known", ["both", "the bad one", "the sound one"])
def test_batch_of_two_loaders_blames_no_sound_sample(known):
    bad = DataLoader(Files(), 8, collate_fn=padded)
    sound = DataLoader(torch.rand(32, 4) + 1, 8, sampler=range(31, -1, -1))
    batch = next(pair for pair in zip(sound, bad, strict=True) if not log_of(pair[1]).isfinite())
    loaders = {"both": [sound, bad], "the bad one": [bad], "the sound one": [sound]}[known]
    deliveries = [(of_loader(loader), None) for loader in loaders]
    found = diagnose_delivered(lambda b: log_of(b[0]) + log_of(b[1]), batch, None, deliveries)
    assert found.samples == [5] and sound.last.ids[5] == 18
    if known == "the sound one":
        assert "in the field 1, whose values are not this loader's" in str(found)
        assert "not from another's, then:\n  epoch 0, step 1, place 5: sample 18" in str(found)
    else:
        assert named_files(found) == ["data/13.npy"]
        assert "sample 18" not in str(found) and "may be" not in str(found)


@pytest.mark.parametrize("shift", [1, -2])
def test_second_target_of_mixup_is_traced_to_its_own_sample(shift):
    def mixup(samples):
        return (targets := padded(samples)), targets.roll(shift, 0)

    loader = DataLoader(Files(), 8, collate_fn=mixup)
    batch = next(batch for batch in loader if not log_of(batch[0]).isfinite())
    found = diagnose(lambda b: log_of(b[0]) + log_of(b[1]), batch, loader=loader)
    assert named_files(found) == ["data/13.npy"] * 2 and f"place {5 + shift}: " in str(found)


def test_mask_and_lengths_that_collate_fn_adds_cast_no_doubt_on_the_name():
    def collate(samples):
        mask = pad_sequence([torch.ones(len(each)) for each in samples], batch_first=True)
        return padded(samples), mask, mask.sum(1)

    loader = DataLoader(Files(), 8, collate_fn=collate)
    batch = next(batch for batch in loader if not log_of(batch[0]).isfinite())
    found = diagnose(lambda b: ((b[0].log() * b[1]).sum(1) / b[2]).sum(), batch, loader=loader)
    assert named_files(found) == ["data/13.npy"] and "may be" not in str(found)


def test_empty_sample_is_recognised_once_it_is_padded():
    torch.manual_seed(0)
    data = [torch.rand(3 + i % 5 if i != 13 else 0) + 1 for i in range(24)]
    loader = DataLoader(data, 8, collate_fn=lambda samples: pad_sequence(samples, True))
    found = diagnose(lambda x: log_of(x.sum(1)), list(loader)[1], loader=loader)
    assert "step 1, place 5: sample 13" in str(found) and "not recognised" not in str(found)


def test_equal_labels_do_not_pass_one_batch_off_as_another():
    loader = DataLoader([(torch.rand(3) * (i != 5), i % 2) for i in range(16)], 4)
    images, labels = list(loader)[1]
    found = diagnose(lambda batch: log_of(batch[0]), (images.ceil(), labels), loader=loader)
    assert found.samples == [1] and "cannot be told" in str(found)


def test_wrapper_of_a_loader_is_taken():
    wrapper = types.SimpleNamespace(loader=DataLoader(Files(), 8, collate_fn=padded))
    found = diagnose(log_of, first_bad(wrapper.loader), loader=wrapper)
    assert named_files(found) == ["data/13.npy"]


@pytest.mark.parametrize("side", ["left", "right"])
def test_sample_that_is_too_long_is_found_though_all_are_padded_to_it(side):
    lengths, positions = torch.tensor([3, 5, 4, 2, 9, 6, 3, 4]), torch.nn.Embedding(6, 1)
    mask = (torch.arange(9) < lengths[:, None]).long()
    mask = mask.flip(1) if side == "left" else mask

    def step(batch):
        return (positions(torch.arange(batch["ids"].shape[1]))[:, 0] * batch["mask"]).sum()

    found = diagnose(step, {"ids": mask * 7, "mask": mask})
    assert found.samples == [4] and "It is too long" in str(found)


def test_samples_that_were_joined_into_one_row_are_not_taken_for_one():
    loader = DataLoader(Files(), 8, collate_fn=lambda samples: torch.cat(samples)[None])
    found = diagnose(log_of, first_bad(loader), loader=loader)
    assert named_files(found) == [] and "sample" not in found.verdict.replace("samples", "")


def test_batch_of_another_size_gets_no_name():
    loader = DataLoader(Files(), 8, collate_fn=padded)
    found = diagnose(log_of, first_bad(loader)[2:], loader=loader)
    assert (found.samples, named_files(found)) == ([3], [])
    assert "cannot be told" in str(found)


@pytest.mark.parametrize("output", ["torch", "numpy"])
@pytest.mark.parametrize("collate", ["concat", "pad", "list"])
def test_native_loaders_batches_are_parted_and_named(collate, output):
    Files()
    field = {"path": "data/{n}.npy", "collate": collate} | (
        {"pad_value": 1} if collate == "pad" else {}
    )
    loader = sureload.Loader({"fields": {"x": field}}, 8, shuffle=True, output=output)

    def step(batch):
        x = batch["x"]
        if collate == "concat":
            ends = batch["x_offsets"].tolist()
            assert ends[-1] == len(x)
            x = [x[start:end] for start, end in itertools.pairwise(ends)]
        return sum(torch.as_tensor(each).log().sum() for each in x)

    batch = next(batch for batch in loader if not step(batch).isfinite())
    found = diagnose(step, batch, loader=loader)
    assert found.samples == [loader.last.names.index("13")]
    assert named_files(found) == ["data/13.npy"]
    assert "not recognised" not in str(found) and "may be" not in str(found)


def test_loader_under_install_is_taken():
    with sureload.torch.install():
        loader = torch.utils.data.DataLoader(Files(), 8, collate_fn=padded)
        found = diagnose(log_of, first_bad(loader), loader=loader)
    assert named_files(found) == ["data/13.npy"]


RANKS = """
import json, pathlib, sys
import torch, torch.distributed as dist, torch.distributed.nn
from torch.distributed import all_reduce
from sureload.torch import diagnose

dist.init_process_group("gloo")
rank = dist.get_rank()

def run(calls_it):
    torch.manual_seed(0)
    layers = torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer, found = torch.optim.SGD(model.parameters(), 0.1), []

    def step(x):
        out, count = model(x.log()), torch.tensor(float(len(x)))
        all_reduce(count)
        dist.all_gather([torch.empty(()) for _ in range(2)], count)
        dist.all_gather_into_tensor(torch.empty(2), count[None])
        dist.barrier()
        return out.square().sum() / count

    def scatters(x):
        dist.all_to_all_single(torch.empty(2), torch.ones(2))
        return step(x)

    for _ in range(3):
        loss = step(torch.rand(8, 2) + 1 + rank)
        if calls_it and rank == 1:
            bad = torch.ones(8, 2).cumsum(0)
            bad[6] = 0
            found = [diagnose(step, bad, model).samples, str(diagnose(scatters, bad, model))]
        loss.backward()
        optimizer.step()
    return found, [each.tolist() for each in model.state_dict().values()]

(found, weights), (_, plain) = run(True), run(False)
pathlib.Path(f"{rank}.json").write_text(json.dumps([found, weights == plain, weights[0]]))
"""


def test_one_rank_diagnoses_alone_and_all_go_on_as_they_would_have(python):
    Path("ranks.py").write_text(RANKS)
    python(Path("ranks.py"), ranks=2)
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in (0, 1))
    assert first[1:] == second[1:] and first[1]
    samples, refusal = second[0]
    assert samples == [6] and "needs the other ranks" in refusal


def test_sharded_model_is_not_run():
    class FSDPModule(torch.nn.Module):
        def forward(self, x):
            raise AssertionError("it ran")

    models = [FSDPModule()]
    found = diagnose(lambda x: models[0](x), torch.ones(2))
    assert not found.reproduced and "sharded by FSDPModule" in found.verdict
