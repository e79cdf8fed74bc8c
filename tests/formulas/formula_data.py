"""A table with a column of each kind."""

import numpy as np
import pytest

pd = pytest.importorskip("pandas")


def table(n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.normal(size=n) for name in ("x", "z", "y2")})
    data["p"] = rng.uniform(1, 3, n)
    for name, levels in {"a": "rst", "b": "uv", "c": "klm", "g": "efgh"}.items():
        data[name] = rng.choice(list(levels), n)
    data["k"] = rng.integers(0, 4, n)
    data["flag"] = rng.random(n) < 0.5
    data["size"] = pd.Categorical(rng.choice(["S", "M", "L"], n), ["S", "M", "L"])
    data["y"] = 9 + np.sin(2 * data.x) + data.z * (data.a == "s") + data.k / 3 + rng.normal(size=n)
    return data
