"""A collate function may change its samples in place. Calling it again makes no change twice."""

import dataclasses
import operator

import numpy as np
import pytest
import torch
from sureload.torch import DataLoader
from toy_datasets import Calls

COUNT = 40


@dataclasses.dataclass
class Target:
    label: int


def record(index):
    return {
        "id": index,
        "label": index,
        "tokens": [index],
        "array": np.full(2, index),
        "tensor": torch.full((2,), index),
        "target": Target(index),
    }


def count_up(sample):
    sample["label"] += 1
    return sample["label"]


def count_up_within(sample):
    sample["target"].label += 1
    return sample["target"].label


CHANGES = {
    "item": count_up,
    "attribute": count_up_within,
    "pop": lambda sample: sample.pop("label"),
    "append": lambda sample: sample["tokens"].append(0) or list(sample["tokens"]),
    "array": lambda sample: operator.iadd(sample["array"], 1).tolist(),
    "tensor": lambda sample: sample["tensor"].add_(1).tolist(),
    "shape": lambda sample: sample["tensor"].unsqueeze_(0).tolist(),
}


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return map(record, range(COUNT))


DATASETS = {
    "fresh": lambda: Calls(record, range(COUNT)),
    "kept": lambda: list(map(record, range(COUNT))),
    "stream": Stream,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("dataset", DATASETS.values(), ids=DATASETS)
@pytest.mark.parametrize("bad", [1, 37])
def test_neighbours_of_a_refused_sample_are_changed_once(faults, change, dataset, bad):
    def collate(samples):
        batch = {sample["id"]: change(sample) for sample in samples}
        if bad in batch:
            raise ValueError("no such class")
        return batch

    with DataLoader(dataset(), 4, collate_fn=collate, policy="skip") as loader:
        delivered = {index: value for batch in loader for index, value in batch.items()}
    assert delivered == {index: change(record(index)) for index in range(COUNT) if index != bad}
    assert [(fault["event"], fault["id"]) for fault in faults()] == [("rejected", bad)]


def test_on_clean_data_it_gets_the_datasets_own_objects():
    records = list(map(record, range(COUNT)))
    delivered = [sample for batch in DataLoader(records, 4, collate_fn=list) for sample in batch]
    assert list(map(id, delivered)) == list(map(id, records))
