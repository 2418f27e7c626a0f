import gc
import os
from collections import defaultdict
from pathlib import Path

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the modules and the cases, which are never freed."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark `slow` all but a few cases of each test that is marked `like_cases`."""
    tests = defaultdict(list)
    for item in items:
        is_slow = item.get_closest_marker("slow")
        if item.get_closest_marker("like_cases") and not is_slow:
            tests[item.function].append(item)
    for cases in tests.values():
        count = cases[0].get_closest_marker("like_cases").args
        quick = spread(cases, *count) if count else covering(cases)
        for case in set(cases) - set(quick):
            case.add_marker("slow")


def spread(cases, count):
    """Choose `count` cases, in step with no parameter's period."""
    return [cases[int(k * 0.618034 % 1 * len(cases))] for k in range(count)]


def covering(cases):
    """Choose a few cases, among which each parameter takes each of its values."""
    values = {c: {(k, id(v)) for k, v in c.callspec.params.items()} for c in cases}
    lacking, chosen = set().union(*values.values()), []
    while lacking:
        chosen.append(max(cases, key=lambda case: len(values[case] & lacking)))
        lacking -= values[chosen[-1]]
    return chosen


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which is kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        reason = "the real data sets are not at ../shared/data"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return folder
