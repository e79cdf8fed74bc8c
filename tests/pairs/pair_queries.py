"""What may stand for `Xq`, each with the features that it stands for."""

from typing import Any, NamedTuple

import numpy as np
import pair_models as models
from pair_uncertainty import Points


class Query(NamedTuple):
    Xq: Any
    features: np.ndarray
    points: tuple = ()  # the `Points` that it is made of
    is_noisy: bool = True
    weights: np.ndarray | None = None  # if the rows hold the fit's column of them
    is_contrast: bool = False
    offsets: Any = 0.0
    given: Any = None  # the argument `offset`, if the rows do not hold it
    exactly: Any = None  # of a contrast, which may be a tangent: from a fit's η to its value

    def mean(self, oracle):
        return oracle.mean(self.features) + np.reshape(self.offsets, (-1, 1))


def new_table(case, name, n=5):
    """Return new rows, in cells that the training rows have and with determined means."""
    rng = case.draw.rng(name)
    table = models.rows(rng, 4 * n, is_sparse=case.form.is_sparse)
    table.update({c: 1.4 * table[c] - 0.2 for c in "tu"})  # a little beyond a spline's knots
    like = rng.choice(np.flatnonzero(case.counts), 4 * n)
    copied = ["ever", *(level for level in models.LEVELS if level in case.read)]
    table.update({column: case.table[column][like] for column in copied})
    is_determined = case.oracle.determines(case.oracle.features(table))
    kept = {c: np.where(is_determined, table[c], np.nan_to_num(case.table[c][like])) for c in table}
    return {column: values[:n] for column, values in kept.items()}


def of_table(case, name, table):
    sides, weights = {"id": np.arange(len(table["x"]))}, None
    if case.is_weighted and case.names_sides and case.draw("weights in queries", [False, True]):
        sides["w"] = weights = np.linspace(2, 0.25, len(table["x"]))
    points = Points(table, np.eye(len(table["x"])), range(len(case.terms)))
    features = case.oracle.features(table)
    offsets, given = case.has_offset * np.linspace(-1, 3, len(features)), None
    if case.has_offset and case.names_sides:
        sides["o"] = offsets
    elif case.has_offset:
        offsets, given = np.full(len(features), 1.5), case.draw(f"offset of {name}", [1.5, "array"])
        given = offsets if given == "array" else given
    Xq = case.rows(table, name, sides)
    return Query(Xq, features, (points,), weights=weights, offsets=offsets, given=given)


def plain_rows(case, name, n=5):
    return of_table(case, name, new_table(case, name, n))


def unseen_levels(case, name):
    table = new_table(case, name)
    table["g"][:3] = [8, 9, 8]
    if any(f.columns == ("g",) and f.is_flat for term in case.terms for f in term):
        case.expect_refusal("level")
    return of_table(case, name, table)


def missing_values(case, name):
    table = new_table(case, name)
    table[case.draw(f"hole in {name}", sorted(case.read)[:3])][2] = np.nan
    if not case.drops:
        case.expect_refusal("missing")
    return of_table(case, name, table)


def undetermined_rows(case, name):
    """They break the ties between columns, and fall in any cell, so some may have no mean."""
    table = new_table(case, name)
    table["twice"][0], table["ever"][2], table["h"][3:] = 0, 3, (table["h"][3:] + 1) % 3
    return of_table(case, name, table)


def mixed(query, loads):
    """Return the features and the points of some combinations of a query's rows."""
    return loads @ query.features, tuple(p._replace(loads=loads @ p.loads) for p in query.points)


def mean_over(query, factors):
    return mixed(query, np.average(np.diag(factors), 0, query.weights)[None])


def contrast(case, name, first=lambda case, name: plain_rows(case, name, 4)):
    a, b = first(case, f"{name}, a"), plain_rows(case, f"{name}, b", 3)
    options, mean, slope = case.contrast_scale(name)

    def eta(rows):
        return rows.features @ case.oracle.m[:, 0] + rows.offsets

    def exactly(eta):
        return np.average(mean(eta(a)), 0, a.weights) - np.average(mean(eta(b)), 0, b.weights)

    (plus, these), (minus, those) = mean_over(a, slope(eta(a))), mean_over(b, -slope(eta(b)))
    Xq = case.post.contrast(a.Xq, b.Xq, offset=None if a.given is None else 1.5, **options)
    offset = exactly(eta) - (plus + minus)[0] @ case.oracle.m[:, 0]
    own = {"is_contrast": True, "offsets": offset, "exactly": exactly}
    return Query(Xq, plus + minus, these + those, False, **own)


def slope(case, name):
    """The oracle's is a difference of near rows. They keep within the range of any spline."""
    factors = [factor for term in case.terms for factor in term]
    curved = {factor.columns[0] for factor in factors if factor.kind == "Spline"}
    if not (columns := sorted(set("xtuz") & set(case.read) - ({"z"} & curved))):
        return contrast(case, name)
    column, table = case.draw(f"column of {name}", columns), new_table(case, name, 4)
    if column in "tu":
        table[column] = np.linspace(0.07, 0.93, 4)
    rows, (options, mean, rate) = of_table(case, name, table), case.contrast_scale(name)
    h = 1e-4
    stencil = {h: 8 / (12 * h), -h: -8 / (12 * h), 2 * h: -1 / (12 * h), -2 * h: 1 / (12 * h)}
    tables = {s: table | {column: table[column] + s} for s in stencil}
    near = {s: case.oracle.features(tables[s]) for s in stencil}
    moves = sum(k * (near[s] - rows.features) for s, k in stencil.items())
    if not case.oracle.determines(np.vstack([rows.features, moves])).all():
        return contrast(case, name)

    def eta(rows):
        return rows.features @ case.oracle.m[:, 0] + rows.offsets

    def exactly(eta):
        etas = {s: eta(rows._replace(features=near[s])) for s in stencil}
        return np.average(sum(k * mean(etas[s]) for s, k in stencil.items()), 0, rows.weights)

    bends = (rate(eta(rows) + 1e-5) - rate(eta(rows) - 1e-5)) / 2e-5
    features, points = mean_over(rows, bends * (moves @ case.oracle.m[:, 0]))
    features = features + np.average(rate(eta(rows))[:, None] * moves, 0, rows.weights)
    moved = [j for j, term in enumerate(case.terms) if any(column in f.columns for f in term)]
    for s, k in stencil.items():  # a surface may walk in its other column
        point = mean_over(rows, k * rate(eta(rows)))[1][0]
        points += (point._replace(table=tables[s], terms=moved),)
    Xq = case.post.slope(case.spelling.column(column), rows.Xq, offset=rows.given, **options)
    if mean is np.asarray:  # η's slope may be determined where η itself is infinite
        return Query(Xq, features, points, False, is_contrast=True)
    offset = exactly(eta) - features[0] @ case.oracle.m[:, 0]
    return Query(Xq, features, points, False, is_contrast=True, offsets=offset, exactly=exactly)


def combination(case, name):
    a, b = contrast(case, f"{name}, 1"), coefficient(case, f"{name}, 2")
    (plus, these), (minus, those) = mixed(a, np.array([[2]])), mixed(b, np.array([[-0.25]]))

    def exactly(eta):
        return 2 * a.exactly(eta) - (b.exactly(eta) if b.exactly else eta(b).item()) / 4 + 1

    own = {"is_contrast": True, "offsets": 2 * a.offsets - b.offsets / 4 + 1, "exactly": exactly}
    return Query(2 * a.Xq - b.Xq / 4 + 1, plus + minus, these + those, False, **own)


def listed(case, name):
    """Two queries in a list, as `infer` takes them."""
    a, b = contrast(case, f"{name}, 1", unseen_levels), term(case, f"{name}, 2")
    b = contrast(case, f"{name}, 2") if b.is_noisy else b
    places = np.eye(1 + len(b.features))
    (upper, these), (lower, those) = mixed(a, places[:, :1]), mixed(b, places[:, 1:])
    offsets = np.append(a.offsets, np.broadcast_to(b.offsets, len(b.features)))
    return Query([a.Xq, b.Xq], upper + lower, these + those, is_noisy=False, offsets=offsets)


def coefficient(case, name):
    seen = case.is_seen(case.oracle)
    units = np.eye(len(seen))[seen][1:]
    is_free = case.oracle.variance(units) > 0  # neither pinned nor undetermined
    if not is_free.any():
        return contrast(case, name)
    j = case.draw(f"coefficient of {name}", np.flatnonzero(is_free).tolist())
    return Query(case.post.contrast(coef=j), units[[j]], is_noisy=False, is_contrast=True)


def term(case, name):
    rows, j = plain_rows(case, name), case.draw(f"term of {name}", range(len(case.terms)))
    features, span = np.zeros_like(rows.features), case.oracle.spans[j]
    features[:, span] = rows.features[:, span]
    if not case.oracle.determines(features).all():
        return rows
    points = rows.points[0]._replace(terms=[j])
    return Query(case.post.term(j, rows.Xq), features, (points,), is_noisy=False)


SINGLE = {
    "one row": lambda case, name: plain_rows(case, name, 1),
    "contrast": contrast,
    "coefficient": coefficient,
    "slope": slope,
    "combination": combination,
}
COMPLETE = SINGLE | {"rows": plain_rows, "term": term}
ROWS = {
    "rows": plain_rows,
    "unseen levels": unseen_levels,
    "missing values": missing_values,
    "undetermined rows": undetermined_rows,
}
EVERY = COMPLETE | ROWS


def drawn_query(case, kinds=EVERY, name="Xq"):
    return case.draw(name, kinds)(case, name)
