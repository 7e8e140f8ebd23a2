"""A pytest plugin: which tests are the quick ones, which may be skipped in CI, and what the sweep
over damaged bytes has counted."""

import os
from collections import Counter

import pytest

# These fixtures need a browser, a mount, a server, files from outside, or a new Python.
NOT_QUICK = {"browser", "mount", "on_ray", "port", "real", "seaweed"}
QUICK_SEEDS = 3
# No tool is missing where a test is skipped for one of these.
SKIPS_IN_CI = ("SURELOAD_REAL_DATA names no folder",)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def _is_slow(item):
    seed = item.callspec.params.get("seed") if hasattr(item, "callspec") else None
    if isinstance(seed, int) and seed >= QUICK_SEEDS:
        return True
    return bool(item.get_closest_marker("slow") or NOT_QUICK & set(item.fixturenames))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--quick"):
        return
    slow = list(filter(_is_slow, items))
    config.hook.pytest_deselected(items=slow)
    left_out = set(slow)
    items[:] = [item for item in items if item not in left_out]


def _fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        reason = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
        if not any(allowed in reason for allowed in SKIPS_IN_CI):
            report.outcome, report.longrepr = "failed", f"CI must run every test. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def pytest_terminal_summary(terminalreporter):
    totals = Counter()
    for outcome in "passed", "failed":
        for report in terminalreporter.getreports(outcome):
            totals.update(dict(getattr(report, "user_properties", [])).get("sweep", {}))
    if totals:
        counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in totals.items())
        terminalreporter.write_line(f"Sweep over damaged bytes: {counts}")
