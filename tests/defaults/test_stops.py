"""When the native loader stops by default, and what it then says."""

import numpy as np
import pytest
import sureload
from saving import batches


@pytest.mark.parametrize(
    "options",
    [{}, {"sampler": range(12)}, {"sampler": [9, 5, 3, 1]}, {"policy": {"budget": "none"}}],
)
def test_a_loader_that_goes_in_order_stops_at_a_bad_sample(points, options):
    with pytest.raises(
        sureload.PolicyError, match=r'(?s)005\.bin.*policy="skip".*policy="replace"'
    ):
        batches(points(12, bad=[5]), **options)
    start, *_, stop = sureload.read_log()
    assert start["spec"]["policy"]["on_bad"] == "fail"
    assert (stop["event"], stop["error"], "005.bin" in stop["message"]) == (
        "stop",
        "PolicyError",
        True,
    )


@pytest.mark.parametrize(
    ("keys", "options", "delivered"),
    [
        ({}, {"shuffle": True}, 12),
        ({"weights": "{n}"}, {}, 12),
        ({}, {"policy": "replace"}, 12),
        ({"policy": "skip"}, {}, 11),
        ({"policy": {"rules": [{"reason": "non_finite", "action": "skip"}]}}, {}, 11),
    ],
)
def test_a_shuffled_loader_or_a_chosen_action_goes_on(points, keys, options, delivered):
    values = np.concatenate([b["p"] for b in batches(points(12, bad=[5]) | keys, **options)])
    assert (len(values), np.isfinite(values).all()) == (delivered, True)


def test_the_load_command_goes_on(points, cli, write_spec):
    assert "12 delivered, 1 rejected" in cli("load", write_spec(**points(12, bad=[5]))).stdout


@pytest.mark.parametrize("count", [30, 400])
def test_nan_in_many_samples_stops_the_run_with_the_rule(points, count):
    spec = points(count, bad=[n for n in range(count) if n % 10 < 3])
    with pytest.raises(sureload.PolicyError, match=r'"p" `check: \{finite: false\}`'):
        batches(spec, shuffle=True)
    spec["fields"]["p"]["check"] = {"finite": False}
    assert sum(np.isnan(b["p"][:, 0]).sum() for b in batches(spec)) == 0.3 * count
