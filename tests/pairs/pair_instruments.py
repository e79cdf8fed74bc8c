"""Two-stage least squares in every form and from every source, against its textbook formulas."""

import numpy as np
import pair_crossed
from numpy.testing import assert_allclose
from pair_draws import FORMS, SIZES, WEIGHTS, lower
from pair_sources import TABLES, as_pandas, has
from scipy.linalg import orth

import eqk
from eqk._posterior.posterior import model_of

N = 150
ALL_FORMS = {name: own for name, own in (FORMS | pair_crossed.FORMS).items() if not own.is_sparse}
EFFECTS = {"dense": ["", "g", "gh"], "levels": ["g", "gh"], "crossed": ["gh"], "dual": ["", "g"]}
STAGES = {  # the endogenous columns, and the instruments
    "one": (["d"], ["z"]),
    "spare instruments": (["d"], ["z", "z2"]),
    "two": (["d", "d2"], ["z", "z2"]),
    "two, and a category": (["d", "d2"], ["z", "C(k)"]),
}
HOLES = [], ["y"], ["d"], ["y", "d", "x", "z"]
ERRORS = {"model": {"errors": "model"}, "HC1": {}, "g": {"groups": "g"}, "c": {"groups": "c"}}


def drawn_table(rng):
    x, z, z2, u, v, w = rng.normal(size=(6, N))
    g, h, k, c = (rng.permutation(N) % count for count in (10, 4, 3, 15))
    d, d2 = 5 + z + x + g / 3 + u, z2 + 2 * k - u + v
    y = d - d2 + x + h + u + w * (1 + np.abs(x))
    return {"y": y, "d": d, "d2": d2, "x": x + 3, "z": z, "z2": z2, "g": g, "h": h, "k": k, "c": c}


def dense(table, names):
    columns = [table[name.removeprefix("C(").removesuffix(")")] for name in names]
    return np.column_stack([c[:, None] == np.unique(c) if c.dtype == int else c for c in columns])


def sandwich(smoother, residuals, spare, table, kind, is_nested):
    """The rows have been multiplied by the roots of their weights."""
    n, scores = len(residuals), smoother * residuals
    if kind == "model":
        return smoother @ smoother.T * (residuals @ residuals) / spare
    if kind == "HC1":
        return scores @ scores.T * n / spare
    scores = scores @ dense(table, [kind])
    count = scores.shape[1]
    return scores @ scores.T * count / (count - 1) * (n - 1) / (spare + is_nested * (count - 1))


def check_two_stage(draw, folder, monkeypatch):
    form, table = draw("form", ALL_FORMS), drawn_table(draw.rng("rows"))
    effects, (endogenous, instruments) = draw("effects", EFFECTS[form.name]), draw("stages", STAGES)
    kind, weights, holes = (
        draw("errors", list(ERRORS)),
        draw("weights", WEIGHTS),
        draw("holes", HOLES),
    )
    table["w"] = weights(draw.rng("w"), N) if weights else np.ones(N)
    for row, name in enumerate(holes):
        table[name][row] = np.nan
    packages, make = draw("source", TABLES)
    X = (make if has(packages) else as_pandas)(table, folder)
    sides = ["y ~ x", " + ".join(effects), f"{' + '.join(endogenous)} ~ {' + '.join(instruments)}"]
    lower(form.limits | draw("sizes", SIZES), monkeypatch)
    with eqk.config(backend=draw("back end", ["compiled", "numpy"])):
        est = eqk.two_stage(
            X,
            " | ".join(filter(None, sides)),
            of=["x", *endogenous],
            weights=weights and "w",
            missing="drop" if holes else "raise",
            **ERRORS[kind],
        )
        implied = est.posterior.smoother(est.query("d"), X) @ np.nan_to_num(table["y"])
    taken = model_of(est.posterior).solution.covariance.form
    assert taken == form.name or (form.name, taken) == ("dual", "dense")  # for uncounted rows

    counts = (table["w"] > 0) & (np.arange(N) >= len(holes))
    table = {name: column[counts] for name, column in table.items()} | {"1": np.ones(counts.sum())}
    root, count = np.sqrt(table["w"])[:, None], 1 + len(endogenous)
    fixed = orth(root * dense(table, ["1", *effects]))
    regressors = np.c_[root * dense(table, ["x", *endogenous]), fixed]
    exogenous, y = orth(np.c_[regressors[:, :1], fixed]), root[:, 0] * table["y"]
    every = orth(np.c_[exogenous, root * dense(table, instruments)])
    smoother = np.linalg.pinv(every @ every.T @ regressors)
    residuals, spare = y - regressors @ smoother @ y, len(y) - len(smoother)
    errors = table, kind, kind == "g" and "g" in effects
    assert_allclose(est.estimate, smoother[:count] @ y, 1e-8)
    assert_allclose(implied, est["d"].estimate, 1e-8)
    assert_allclose(est.covariance, sandwich(smoother[:count], residuals, spare, *errors), 1e-7)
    if effects:
        within = y @ y - np.square(y @ fixed).sum()
        assert_allclose(est.within_r2, 1 - residuals @ residuals / within, 1e-8)

    axes = orth(every - exogenous @ exogenous.T @ every, 1e-8).T
    for d, statistic in zip(regressors.T[1:count], est.first_stage.statistic, strict=True):
        covariance = sandwich(axes, d - every @ every.T @ d, len(d) - every.shape[1], *errors)
        assert_allclose(
            statistic, axes @ d @ np.linalg.solve(covariance, axes @ d) / len(axes), 1e-7
        )
