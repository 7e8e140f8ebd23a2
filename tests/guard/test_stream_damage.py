"""Damaged images and shards, in generators and in the streams of datasets and webdataset."""

import functools
import io
import itertools
import json
import os
from pathlib import Path

import datasets
import numpy as np
import pytest
import soundfile
import sureload
import torch
import webdataset
from datasets.distributed import split_dataset_by_node
from PIL import Image
from sureload.torch import DataLoader
from toy_streams import jpeg, spoil_row_group, stream_parquets, write_parquets, write_tars

datasets.disable_progress_bars()
datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0
FLAWS = {3: "padded", 8: "cut", 9: "zeroed", 23: "text"}


class Generated(torch.utils.data.IterableDataset):
    def __init__(self, function):
        self.function = function

    def __iter__(self):
        yield from self.function()


def numbers(rows):
    return [row["n" if "n" in row else "cls"] for row in rows]


def read(stream, size=4, **options):
    return list(DataLoader(stream, size, collate_fn=numbers, **options))


def flat(batches):
    return [number for batch in batches for number in batch]


@pytest.fixture
def first_of_two(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")


@pytest.mark.parametrize("flaw", ["padded", "zeroed"])
@pytest.mark.parametrize("source", ["memory", "Pillow", "OpenCV"])
def test_generator_that_stock_torch_finishes_loses_only_the_damaged_image(faults, source, flaw):
    cv2 = pytest.importorskip("cv2")
    for n in range(10):
        Path(f"{n}.jpg").write_bytes(jpeg(n, flaw if n == 6 else None))
    decode = {
        "memory": lambda n: np.array(Image.open(io.BytesIO(jpeg(n, flaw if n == 6 else None)))),
        "Pillow": lambda n: np.array(Image.open(f"{n}.jpg")),
        "OpenCV": lambda n: cv2.imread(f"{n}.jpg").copy(),
    }[source]
    stream = Generated(lambda: ({"n": n, "image": decode(n)} for n in range(10)))
    assert len(list(torch.utils.data.DataLoader(stream))) == 10
    assert flat(read(stream)) == [0, 1, 2, 3, 4, 5, 7, 8, 9]
    assert [(r["id"], r["path"]) for r in faults()] == [
        (6, None if source == "memory" else "6.jpg")
    ]


def test_every_piece_of_a_damaged_file_is_rejected(faults):
    for n in range(3):
        soundfile.write(f"{n}.wav", np.full(3000, n / 10), 16000)
    os.truncate("1.wav", 4044)

    def pieces():
        for n in range(3):
            yield from ({"n": n, "x": x} for x in soundfile.read(f"{n}.wav")[0].reshape(-1, 1000))

    assert flat(read(Generated(pieces))) == [0, 0, 0, 2, 2, 2]
    assert [(r["reason"], r["path"]) for r in faults()] == [("truncated", "1.wav")] * 2


def decoded(bad, count=40):
    return (
        {"n": n, "x": np.array(Image.open(io.BytesIO(jpeg(n, bad.get(n)))))} for n in range(count)
    )


@pytest.mark.parametrize("place", [2, 30])
def test_damage_that_would_hide_in_a_shuffle_buffer_is_never_delivered(place):
    stream, seen = (
        Generated(lambda: webdataset.shuffle(8, initial=8)(decoded({place: "zeroed"}))),
        [],
    )
    with pytest.raises(sureload.Error, match="JPEG"):
        for batch in DataLoader(stream, 4, collate_fn=numbers):
            seen += batch
    assert place not in seen
    kept = {"rules": [{"reason": "suspect", "action": "keep"}]}
    assert sorted(flat(read(stream, policy=kept))) == list(range(40))


@pytest.mark.parametrize("place", range(14))
@pytest.mark.parametrize("size", [1, 4])
def test_stream_that_decodes_one_sample_ahead_delivers_no_damage(size, place):
    stream = Generated(lambda: webdataset.batched(size, None)(decoded({place: "zeroed"}, 24)))
    seen = flat(read(stream, None))
    assert place not in seen and len(seen) >= 24 - 2 * size
    assert place % size == 0 or place < size or len(seen) == 24 - size


def first_pixels(row):
    image = row["image"]
    return {
        "x": np.array(Image.open(io.BytesIO(image["bytes"])) if type(image) is dict else image)[
            0, 0
        ]
    }


def shards():
    return webdataset.WebDataset(write_tars(2, 12, FLAWS), shardshuffle=False, nodesplitter=None)


def rows():
    return stream_parquets(write_parquets([12, 12], FLAWS))


PIPELINES = {
    "batched": lambda: shards().decode("pil").batched(4, numbers),
    "shuffled late": lambda: shards().decode("rgb").shuffle(8, initial=8).batched(4, numbers),
    "selected": lambda: webdataset.DataPipeline(
        shards(),
        webdataset.decode("pil"),
        webdataset.select(lambda row: row["jpg"].width == 48),
        webdataset.batched(4, numbers),
    ),
    "map, shuffle": lambda: (
        rows().map(first_pixels).shuffle(0, buffer_size=8, max_buffer_input_shards=1)
    ),
    "filter": lambda: rows().filter(lambda row: row["image"].width == 48),
    "batch": lambda: rows().batch(4),
    "batch of three": lambda: rows().batch(3),
    "batched map": lambda: rows().map(
        lambda b: {"w": [i.width for i in b["image"]]}, batched=True, batch_size=5
    ),
    "own decoding": lambda: rows().decode(False).map(first_pixels).batch(4),
}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", PIPELINES)
def test_later_stages_of_a_library_never_see_a_bad_image(monkeypatch, faults, name, ranks):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    items = DataLoader(
        PIPELINES[name](), None, collate_fn=lambda x: x["n"] if type(x) is dict else x
    )
    seen = np.concatenate([np.reshape(item, -1) for item in items]).tolist()
    assert set(seen) == set(range(24)) - FLAWS.keys() and len(seen) == (20, 24)[ranks - 1]
    assert len(faults()) == len(FLAWS)


@pytest.mark.parametrize("depth", [1, 12])
def test_bad_image_is_found_deep_in_a_row_that_is_decoded_early(faults, depth):
    def nested(value):
        return functools.reduce(lambda inner, _: {"in": inner}, range(depth), {"images": value})

    def row(n):
        images = [jpeg(n, "zeroed" if (n, place) == (7, 299) else None) for place in range(300)]
        return {"n": n, **nested([{"bytes": image, "path": None} for image in images])}

    kinds = {"n": datasets.Value("int64"), **nested(datasets.List(datasets.Image()))}
    table = datasets.Dataset.from_list([row(n) for n in range(9)], datasets.Features(kinds))
    stream = table.to_iterable_dataset().filter(lambda row: True).batch(2)
    items = DataLoader(stream, None, collate_fn=lambda batch: batch["n"])
    assert flat(items) == [0, 1, 2, 3, 4, 5, 6, 8] and len(faults()) == 1


def test_error_of_a_map_after_a_shuffle_costs_its_record_alone():
    stream = stream_parquets(write_parquets([12, 12])).shuffle(0, buffer_size=8)
    seen = flat(read(stream.map(lambda row: {"x": 1 / (row["n"] % 11)})))
    assert sorted(seen) == [n for n in range(24) if n % 11]


def test_endless_stream_of_bad_images_stops():
    files = write_tars(1, 4, dict.fromkeys(range(4), "cut"))
    with pytest.raises(sureload.BadSample, match="cannot go on"):
        read(webdataset.WebDataset(files, resampled=True, shardshuffle=False).decode("pil"))


def test_handler_before_a_shuffle_buffer_drops_the_damaged_image(faults):
    stream = webdataset.WebDataset(write_tars(1, 40, {30: "zeroed"}), shardshuffle=False)
    stream = stream.decode("rgb", handler=webdataset.ignore_and_continue).shuffle(8, initial=8)
    assert sorted(flat(read(stream))) == [n for n in range(40) if n != 30]
    assert len(faults()) == 1


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("library", ["webdataset", "datasets"])
def test_librarys_stream_loses_only_its_bad_images(faults, library, shuffled, workers):
    if library == "webdataset":
        stream = webdataset.WebDataset(write_tars(2, 12, FLAWS), shardshuffle=False)
        stream = stream.shuffle(8 * shuffled).decode("pil")
    else:
        stream = stream_parquets(write_parquets([12, 12], FLAWS))
        stream = stream.shuffle(0, buffer_size=8) if shuffled else stream
    assert sorted(flat(read(stream, num_workers=workers))) == sorted(set(range(24)) - FLAWS.keys())
    assert len(faults()) == len(FLAWS)


def test_stop_names_the_shard_of_a_stream_that_cannot_be_moved_on():
    files = write_tars(3, 12)
    os.truncate(files[1], 20_000)
    stream = webdataset.WebDataset(files, shardshuffle=False).decode("pil")
    with pytest.raises(Exception, match=r"cannot go on: .*shards/1\.tar"):
        read(stream)


def test_stop_names_the_file_that_was_read_for_earlier_items():
    Path("lines.jsonl").write_text('{"n": 0}\n{"n": 1}\n{"n": \n{"n": 3}\n')

    def lines():
        with open("lines.jsonl") as file:
            yield from map(json.loads, file)

    with pytest.raises(Exception, match=r"at item 2, .*read lines\.jsonl"):
        read(Generated(lines), 1)


def damage(files, how):
    """Gives the numbers that are lost of the second of some shards of 12."""
    if how == "page":
        spoil_row_group(files[1], 0)
    else:
        os.truncate(files[1], 5000)
    return range(12, 24)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("how", ["page", "cut"])
def test_damaged_shard_costs_its_records_in_each_epoch(faults, how, shuffled, workers):
    stream = stream_parquets(files := write_parquets([12] * 4))
    stream, lost = stream.shuffle(0, buffer_size=8) if shuffled else stream, damage(files, how)
    loader = DataLoader(stream, 4, collate_fn=numbers, num_workers=workers)
    for _ in range(2):
        assert sorted(flat(loader)) == sorted(set(range(48)) - set(lost))
    assert (loader.stats.lost, loader.stats.rejected) == (2 * len(lost), 2)
    for record in faults():
        assert record["path"] == files[1] and f"{len(lost)} records" in record["message"]
    with pytest.raises((OSError, ValueError)):
        list(stream)


def test_records_before_the_damage_are_delivered_and_the_rest_counted():
    stream = stream_parquets(files := write_parquets([400, 8]))
    spoil_row_group(files[0], 90)
    loader = DataLoader(stream, 4, collate_fn=numbers)
    seen, lost = flat(loader), loader.stats.lost
    # Arrow reads some row groups ahead.
    assert 40 <= lost < 400 and seen == [*range(400 - lost), *range(400, 408)]


@pytest.mark.parametrize("how", ["page", "cut"])
@pytest.mark.parametrize("place", ["first", "last"])
def test_rank_that_lost_a_shard_repeats_as_many_records_and_resumes(first_of_two, how, place):
    files = write_parquets([12] * 4)
    stream = stream_parquets(
        [files[n] for n in ((1, 0, 2, 3) if place == "first" else (2, 0, 1, 3))]
    )
    lost = damage(files, how)

    def run(state):
        loader = DataLoader(split_dataset_by_node(stream, 0, 2), 4, collate_fn=numbers)
        loader.load_state_dict(json.loads(state))
        return [(b, loader.last.replaced, json.dumps(loader.state_dict())) for b in loader]

    whole = run("{}")
    assert [len(set(batch)) for batch, _, _ in whole] == [4] * 6
    assert set(flat(batch for batch, _, _ in whole)) == set(range(12, 36)) - set(lost)
    assert sum(sum(replaced) for _, replaced, _ in whole) == len(lost)
    for done in range(1, 6):
        assert [step[:2] for step in run(whole[done - 1][2])] == [s[:2] for s in whole[done:]]


def test_loss_of_unknown_size_stops_one_of_several_ranks_unless_told_to_skip(first_of_two):
    stream = stream_parquets(files := write_parquets([12, 12, 8]))
    damage(files, "cut")
    with pytest.raises(sureload.PolicyError, match=r'(?s)1\.parquet.*fewer steps.*policy="skip"'):
        read(stream)
    assert len(flat(read(stream, policy="skip"))) == 20


@pytest.mark.parametrize("stage", ["filter", "batch", "take"])
def test_rank_whose_items_are_not_its_rows_cannot_make_up_for_a_shard(first_of_two, stage):
    stream = stream_parquets(files := write_parquets([12] * 3))
    damage(files, "cut")
    argument = {"filter": lambda row: row["n"] % 2, "batch": 2, "take": 30}[stage]
    with pytest.raises(sureload.PolicyError, match="fewer steps"):
        read(getattr(stream, stage)(argument))


def test_worker_that_has_lost_its_only_shard_stops_unless_told_to_skip(first_of_two, faults):
    stream = stream_parquets(files := write_parquets([12] * 2))
    damage(files, "cut")
    with pytest.raises(sureload.PolicyError, match=r'(?s)1\.parquet.*policy="skip"'):
        read(stream, num_workers=2)
    assert faults()[0]["path"] == files[1]
    assert flat(read(stream, num_workers=2, policy="skip")) == list(range(12))


def test_bad_line_costs_the_rest_of_its_shard(faults):
    for shard in range(3):
        lines = [
            f'{{"n": {4 * shard + n}}}' if (shard, n) != (1, 2) else '{"n": [' for n in range(4)
        ]
        Path(f"{shard}.jsonl").write_text("\n".join(lines))
    stream = datasets.IterableDataset.from_json([f"{n}.jsonl" for n in range(3)], cache_dir="cache")
    assert flat(read(stream)) == [0, 1, 2, 3, 8, 9, 10, 11]
    assert [Path(record["path"]).name for record in faults()] == ["1.jsonl"]


@pytest.mark.parametrize("count", [1, 5])
def test_stream_of_only_damaged_shards_stops(count):
    stream = stream_parquets(files := write_parquets([12] * count))
    for name in files:
        os.truncate(name, 5000)
    with pytest.raises(sureload.PolicyError, match="shards"):
        read(stream)


def test_outage_costs_no_shard(faults):
    def rows(shards):
        for shard in shards:
            if shard == "b":
                raise ConnectionError("the server is down")
            yield from ({"n": n} for n in range(4))

    stream = datasets.IterableDataset.from_generator(rows, gen_kwargs={"shards": list("abc")})
    with pytest.raises(ConnectionError, match="cannot go on"):
        read(stream)
    assert all(record["path"] is None for record in faults())


@pytest.mark.parametrize("workers", [0, 2])
def test_error_of_a_mapped_function_costs_its_record_in_each_epoch(workers):
    stream = stream_parquets(write_parquets([12, 12])).map(lambda row: {"x": 1 / (row["n"] % 11)})
    loader = DataLoader(
        stream, 4, collate_fn=numbers, num_workers=workers, persistent_workers=workers > 0
    )
    for _ in range(2):
        assert sorted(flat(loader)) == [n for n in range(24) if n % 11]
    assert loader.stats.rejected == 6


def test_state_of_another_epoch_of_the_stream_is_refused():
    files = write_parquets([12, 12])
    (stream := stream_parquets(files)).set_epoch(3)
    batches = iter(loader := DataLoader(stream, 4, collate_fn=numbers))
    list(itertools.islice(batches, 2))
    (resumed := DataLoader(stream_parquets(files), 4, collate_fn=numbers)).load_state_dict(
        state := loader.state_dict()
    )
    with pytest.raises(sureload.SpecError, match=r"set_epoch\(3\)"):
        list(resumed)
    resumed.dataset.set_epoch(3)
    resumed.load_state_dict(state)
    assert list(resumed) == list(batches)
    assert len(flat(resumed)) == 24
