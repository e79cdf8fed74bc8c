"""Which cases of a cross product of parameters are left to `make test-slow`."""

from collections import Counter, defaultdict
from itertools import combinations

import pytest


def values_of(case):
    """Return a token for the case's value of each `parametrize` and each parametrised fixture."""
    params = case.callspec.params
    axes = [mark.args[0] for mark in case.iter_markers("parametrize")]
    axes = [(names,) if isinstance(names, str) else tuple(names) for names in axes]
    axes += [(name,) for name in params if not any(name in names for names in axes)]
    # The cases of a cross product share their objects, not all of which can be hashed.
    return [(names, *(id(params[name]) for name in names)) for names in axes]


def cover(rows, strength):
    """Return the positions of a few rows that hold every `strength` values that any row holds.

    Among rows that add as much, the one whose values and pairs were used least is taken.
    """
    needs = [set(combinations(row, min(strength, len(row)))) for row in rows]
    parts = [[*row, *combinations(row, 2)] for row in rows]
    missing, used, chosen = set().union(*needs), Counter(), set()
    while missing:
        merits = [
            (len(need & missing), -sum(used[part] for part in its_parts))
            for need, its_parts in zip(needs, parts, strict=True)
        ]
        best = merits.index(max(merits))
        chosen.add(best)
        missing -= needs[best]
        used.update(parts[best])
    return chosen


def mark_the_rest_slow(items):
    """Mark as slow the cases that the `covering` mark of their test does not need."""
    tests = defaultdict(list)
    for item in items:
        is_case = hasattr(item, "callspec") and not item.get_closest_marker("slow")
        if is_case and item.get_closest_marker("covering"):
            tests[item.parent, item.originalname].append(item)
    for cases in tests.values():
        mark = cases[0].get_closest_marker("covering")
        (strength,) = mark.args
        chosen = cover([values_of(case) for case in cases], strength)
        for position, case in enumerate(cases):
            params = case.callspec.params
            named = any(params.get(name) == value for name, value in mark.kwargs.items())
            if position not in chosen and not named:
                case.add_marker(pytest.mark.slow)


def thin_the_twins(items):
    """Of a test's cases on the NumPy `backend`, keep every fourth."""
    seen = Counter()
    for item in items:
        is_twin = hasattr(item, "callspec") and item.callspec.params.get("backend") == "numpy"
        if is_twin and not item.get_closest_marker("slow"):
            test = item.parent, item.originalname
            if seen[test] % 4:
                item.add_marker(pytest.mark.slow)
            seen[test] += 1


# For a long test in which the NumPy back end does nothing that shorter ones do not check.
numpy_is_slow = pytest.mark.parametrize(
    "backend", ["compiled", pytest.param("numpy", marks=pytest.mark.slow)], indirect=True
)
