import json
import math
from pathlib import Path

import pytest
import sureload
import tiny
import toy_streams


@pytest.mark.parametrize(
    "framework", ["timm", "trainer", "lightning", "accelerate", "mmengine", "ultralytics"]
)
def test_one_call_guards_two_epochs(recipe, framework):
    (variants,) = recipe("compare.py", framework)
    assert variants
    for runs in variants:
        stock, clean, damaged = runs["stock"], runs["clean"], runs["damaged"]
        assert len(stock["losses"]) == len(damaged["losses"]) == 8
        assert len(set(stock["losses"])) == 8
        assert clean["losses"] == stock["losses"]
        assert (stock["delivered"], clean["delivered"] >= 32) == (0, True)
        assert clean["faults"] == []
        assert all(map(math.isfinite, damaged["losses"]))
        assert {(r["event"], r["path"][-17:]) for r in damaged["faults"]} == {
            ("rejected", "photos/dog/05.jpg")
        }


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("framework", ["lightning", "accelerate", "trainer"])
def test_resumed_run_sees_the_batches_of_a_whole_one(recipe, framework, ranks):
    tiny.write_photos()
    tiny.damage()
    results = recipe("resume.py", framework, ranks=ranks)
    assert len(results) == (ranks or 1)
    for runs in results:
        assert len(runs) >= 3
        for number, (whole, step, resumed) in enumerate(runs):
            values = [value for batch in whole for value in batch]
            assert len(set(values)) == len(values) >= 16, "an epoch's augmentation was repeated"
            assert resumed == whole[step:], (number, step)
    assert {r["path"][-17:] for r in sureload.read_log() if "reason" in r} == {tiny.DAMAGED}


def test_evaluation_on_two_ranks_counts_each_good_sample_once(recipe):
    cases = [(16, [5]), (19, [0, 18]), (21, [4, 5, 6, 7]), (30, [24, 25, 26, 27, 28, 29]), (3, [])]
    results = recipe("evaluate.py", json.dumps(cases), ranks=2)
    expected = [[[i, 10 * i] for i in range(size) if i not in bad] for size, bad in cases]
    assert results == [expected, expected]


@pytest.mark.parametrize("library", ["datasets", "webdataset"])
def test_two_ranks_take_equal_steps_on_a_stream_with_bad_items_on_one(recipe, library):
    # Rank 1 has the odd shards.
    bad = {13: "padded", 14: "cut", 36: "zeroed", 37: "text", 38: "cut", 39: "cut"}
    if library == "datasets":
        toy_streams.spoil_row_group(toy_streams.write_parquets([12] * 8, bad)[5], 0)
        bad |= dict.fromkeys(range(60, 72))
    else:
        toy_streams.write_tars(8, 12, bad)
    first, second = results = recipe("streams.py", library, ranks=2)
    assert len(first["whole"]["steps"]) == len(second["whole"]["steps"]) == 12
    assert first["whole"]["weights"] == second["whole"]["weights"]
    assert first["whole"]["stats"]["rejected"] == 0 and second["whole"]["stats"]["rejected"] >= 6
    seen = {n for result in results for batch in result["whole"]["steps"] for n in batch}
    assert seen == set(range(96)) - bad.keys()
    for result in results:
        assert len(result["resumed"]) == 2 * (library == "datasets")
        for done, rest in result["resumed"].items():
            assert rest["steps"] == result["whole"]["steps"][int(done) :]
            assert rest["weights"] == result["whole"]["weights"]


def test_stream_that_accelerate_deals_out_resumes_from_the_state_of_any_rank(recipe):
    first, second = results = recipe("dispatched_stream.py", ranks=2)
    assert [state for _, state in first["whole"]] == [state for _, state in second["whole"]]
    for result in results:
        batches = [batch for batch, _ in result["whole"]]
        assert result["resumed"] == [batches[1:], batches[2:], batches[3:], batches]


def test_rays_prepared_loader_is_guarded(on_ray):
    tiny.write_photos()
    tiny.damage()
    on_ray(Path(__file__).with_name("recipes") / "with_ray.py")
    ranks = [json.loads(Path(f"results{rank}.json").read_text()) for rank in range(2)]
    ours, installed = zip(*ranks, strict=True)
    assert sorted(ours) == [[7, 1], [8, 0]]
    assert [(count, min(rejected, 1)) for count, rejected in sorted(installed)] == [(8, 0), (8, 1)]
