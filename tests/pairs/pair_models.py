"""The rows and the terms that are drawn. A new kind of term is one line of a table here."""

import numpy as np
from dense_model import even_knots, spline_features
from pair_oracle import Factor

import eqk
from eqk.basis._basis import factors_of, term_of

# The last two of g are in no training row, and the one before in one.
LEVELS = {"g": 10, "h": 3, "k": 4}
BLOCK = tuple(f"v{j}" for j in range(40))  # more than a wide model has rows
COLUMNS = ("x", "z", "t", "u", "twice", "ever", "g", "h", "k", "cluster", "arm", *BLOCK)


def rows(rng, n, *, is_sparse):
    """Return a table of every column, and of two targets."""
    g, h = rng.integers(7, size=n), rng.permutation(n) % 3
    g[0], effects = 7, rng.normal(size=(2, LEVELS["g"]))
    x, z, (t, u) = 3 + effects[0, g] + rng.normal(size=n), rng.normal(size=n), rng.random((2, n))
    block = rng.normal(size=(n, len(BLOCK))) / 3 + rng.normal(size=(n, 1))
    block *= rng.random(block.shape) < (0.3 if is_sparse else 1)
    y = 20 + x + effects[1, g] * (2 + z) + h + np.sin(6 * t) + block[:, 0] + rng.normal(size=n)
    table = {"x": x, "z": z, "t": t, "u": u, "twice": 2 * x - 1, "ever": g % 3, "g": g, "h": h}
    table.update(cluster=rng.permutation(n) % 6, arm=rng.permutation(n) % 2, k=np.arange(n) % 4)
    table.update(zip(BLOCK, block.T, strict=True), y=y, y2=u - x / 2 + rng.normal(size=n) / 3)
    return {name: column.astype(float) for name, column in table.items()}


def linear(*columns, is_flat=False, **options):
    return Factor("Linear", columns, np.asarray, options, is_flat)


def category(column, *, is_flat=False, **options):
    def features(codes):
        return 1.0 * (codes == np.arange(LEVELS[column]))

    return Factor("Categorical", (column,), features, options, is_flat)


def spline(column, size):
    knots = even_knots(size)
    options = {"knots": knots.tolist()}
    return Factor("Spline", (column,), lambda x: spline_features(x[:, 0], knots), options)


def waves(x):
    return np.hstack([np.sin(2 * np.pi * x), np.cos(2 * np.pi * x)])


def bumps(x):
    return np.exp(-np.square(x - [0.25, 0.75]) / (2 * 0.5**2))


def folded(x):
    return np.abs(x - [0.25, 0.5])


NUMBERS = {
    "none": [],
    "flat": [linear("x", is_flat=True)],
    "ridge": [linear("x", "ever")],
    "standardised": [linear("x", "ever", standardize=True)],
    "constant within levels": [linear("x", "ever", is_flat=True)],
    "repeated": [linear("x", "twice", is_flat=True)],
}
CURVES = {
    "none": [],
    "spline": [spline("t", 6)],
    "polynomial": [Factor("Polynomial", ("t",), lambda x: x ** [1, 2], {"degree": 2})],
    "Fourier": [Factor("Fourier", ("t",), waves, {"period": 1.0, "order": 1})],
    "Gaussian": [Factor("Gaussian", ("t",), bumps, {"centers": [0.25, 0.75], "width": 0.5})],
    "custom": [Factor("Custom", ("t",), folded, {"size": 2})],
}
FIRST_CATEGORIES = {
    "none": None,
    "random": category("g"),
    "random, without a floor": category("g", floor=False),
    "flat": category("g", is_flat=True),
    "flat, with a reference": category("g", is_flat=True, reference=4),
}
SECOND_CATEGORIES = {"none": None, "random": category("h"), "flat": category("h", is_flat=True)}

Z, U, T = linear("z", is_flat=True), spline("u", 4), spline("z", 4)
PRODUCTS = {  # from the two categories, either of which may be None, to further terms
    "none": lambda g, h: [],
    "slopes": lambda g, h: [(Z, g)],
    "slopes beside a common one": lambda g, h: [(Z,), (g, Z)],
    "shrunk slopes": lambda g, h: [(linear("z", "u"), g)],
    "slopes in the second": lambda g, h: [(Z,), (Z, h)],
    "curves": lambda g, h: [(U, h)],
    "cells": lambda g, h: [(g, h)],
    "surface": lambda g, h: [(U,), (T,), (U, T)],
}


def with_slopes(g):
    """A level's intercept and its slope in t. The case gives them the frame that eqk has learnt."""
    return Factor("Slopes", ("t",), lambda x: x ** [0, 1], {}), g


def drawn_terms(draw, block):
    """Return terms, with products last as in a formula. They read `block` columns of the block."""
    g, h = draw("g", FIRST_CATEGORIES), draw("h", SECOND_CATEGORIES)
    factors = [*draw("numbers", NUMBERS), g, h, *draw("curve", CURVES)]
    factors += [linear(*BLOCK[:block])] if block else []
    has_slopes = g is not None and g.is_random and draw("slopes", [False, False, True])
    terms = [with_slopes(g) if has_slopes and factor is g else (factor,) for factor in factors]
    terms += draw("product", PRODUCTS)(g, h)
    return [term for term in terms if None not in term]


def as_basis(terms, alpha, spelling):
    """Return the terms as eqk's. Each factor that is not flat has this α of its own."""

    def built(factor, **more):
        columns = [spelling.column(c) for c in factor.columns]
        options = spelling.options(factor) | more
        options["alpha"] = 0 if factor.is_flat else alpha
        if factor.kind == "Custom":
            return eqk.basis.Custom(factor.features, columns=columns, **options)
        return getattr(eqk.basis, factor.kind)(
            columns[0] if len(columns) == 1 else columns, **options
        )

    def product(first, second=None):
        if first.kind == "Slopes":
            ((slopes, own),) = factors_of(built(second, slopes=[spelling.column("t")]))
            return term_of((slopes.turned(first.options.get("frame")), own))
        return built(first) if second is None else built(first) * built(second)

    return eqk.basis.Basis(product(*term) for term in terms)


def as_in_a_formula(factor):
    return factor._replace(is_in_formula=True)


def may_follow_a_bar(term):
    first, *others = term
    return first.kind == "Categorical" and first.is_flat and not (first.options or others)


def as_formula(terms, alpha, spelling, has_bar):
    """Return the same as the right side of a formula."""

    def written(factor):
        options, name = spelling.options(factor), factor.kind
        if name == "Categorical":
            name = "C" if factor.is_flat else "re"
        if name == "Linear" and factor.is_flat and len(factor.columns) == 1:
            return factor.columns[0]
        if name != "C" and (factor.is_flat or alpha is not None):
            options["alpha"] = 0 if factor.is_flat else alpha
        arguments = [*factor.columns, *(f"{key}={value!r}" for key, value in options.items())]
        return f"{name}({', '.join(arguments)})"

    def product(term):
        if term[0].kind != "Slopes":
            return ":".join(map(written, term))
        own = written(term[1])
        return "(t | g)" if own == "re(g)" else f"Categorical{own[2:-1]}, slopes=['t'])"

    absorbed = [term for term in terms if has_bar and may_follow_a_bar(term)]
    text = " + ".join(product(term) for term in terms if term not in absorbed)
    return " | ".join(filter(None, [text or "1", " + ".join(f.columns[0] for (f,) in absorbed)]))
