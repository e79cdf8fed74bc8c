"""Floors, fading, the walks of splines and Satterthwaite's count. It imports nothing of eqk."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pair_oracle import ZERO, penalties_of
from scipy import linalg


def axes_by_term(oracle):
    """Return the places of the two α of each category with a slope."""
    firsts = np.cumsum([0, *(len(penalties_of(term)) for term in oracle.terms)])
    has_slopes = (j for j, term in enumerate(oracle.terms) if term[0].kind == "Slopes")
    return {j: (firsts[j], firsts[j] + 1) for j in has_slopes}


def floors(oracle, unfaded=1.0):
    """Yield, for each α, the dof of the coordinates that it alone reaches, and its floor."""
    groups = [[term[i] for i in places] for term in oracle.terms for places in penalties_of(term)]
    reaches = oracle.units > 0
    later_axes = dict(axes_by_term(oracle).values())

    def n_flat_without(*places):
        return oracle.at_ratios(oracle.ratios * ~np.isin(range(len(groups)), places)).n_flat

    for i, factors in enumerate(groups):
        has_floor = [f.options.get("floor", True) for f in factors if f.is_category]
        k = 0
        if has_floor and all(has_floor) and i not in later_axes.values():
            later = [later_axes[i]] if i in later_axes else []
            if (whole := n_flat_without(i, *later)) > oracle.n_flat:
                k = max(1, whole - n_flat_without(*later))
        alone = reaches[i] & (reaches.sum(axis=0) == 1)
        parts = (unfaded * alone)[alone & oracle.rows.any(axis=0)]
        live = k and k * parts.sum() ** 2 / (parts @ parts) / len(parts)
        yield oracle.penalised_dofs @ alone, k / np.sqrt(2 * max(1, live))


def unfaded_parts(oracle, discounts):
    """Return each coordinate's d: Σc²ωz²/Σcωz² in a term with a category, and otherwise 1."""
    squares = np.nan_to_num(oracle.design) ** 2 @ oracle.axes**2
    whole, lost = oracle.weights @ squares, oracle.weights * (1 - discounts) @ squares
    fading = [j for j, term in enumerate(oracle.terms) if any(f.is_category for f in term)]
    return 1 - np.isin(oracle.owner, fading) * lost / np.where(whole > 0, whole, 1)


def flat_dof_bounds(oracle, unfaded):
    """Return the least and the most Σd of independent flat coordinates that span them all."""
    lengths = np.linalg.norm(oracle.rows, axis=0)
    flat = np.flatnonzero((oracle.penalty == 0) & (lengths > ZERO * lengths.max()))
    if (unfaded[flat] == 1).all():
        return oracle.n_flat, oracle.n_flat
    rising = flat[np.argsort(unfaded[flat])]

    def greedy_sum(order):
        columns = oracle.rows[:, order] / lengths[order]
        ranks = [np.linalg.matrix_rank(columns[:, : k + 1], ZERO) for k in range(len(order))]
        return unfaded[order] @ np.diff(ranks, prepend=0)

    return greedy_sum(rising), greedy_sum(rising[::-1])


class Points(NamedTuple):
    """Rows, whose values of some terms enter a query's estimates."""

    table: dict
    loads: np.ndarray  # (estimates, rows)
    terms: Sequence[int]


def walk_covariance(factor, a, b):
    """Return s²(3t − s)/6 for the rows of two tables that lie s ≤ t pieces out on one side."""
    knots = factor.options["knots"]
    x, y = (np.nan_to_num(table[factor.columns[0]]) for table in (a, b))
    x, y = ((own - np.clip(own, knots[3], knots[-4])) / (knots[1] - knots[0]) for own in (x, y))
    s, t = np.minimum.outer(abs(x), abs(y)), np.maximum.outer(abs(x), abs(y))
    return (np.outer(x, y) > 0) * s**2 * (3 * t - s) / 6


def walks_of_term(oracle, j, a, b):
    """Return β times the covariance of two tables' rows, from the coordinates that hold a walk."""
    term, first = oracle.terms[j], sum(len(penalties_of(term)) for term in oracle.terms[:j])
    ratios = {own[0]: oracle.ratios[first + i] for i, own in enumerate(penalties_of(term)) if own}
    factors = []  # of each one's coordinates: the kernel, its precision, and whether it is a walk
    for i, (factor, (axes, penalties)) in enumerate(zip(term, oracle.factor_axes[j], strict=True)):
        # A slope takes differences on both sides, which cancel eight digits.
        left, right = (np.longdouble(np.nan_to_num(factor.at(table)) @ axes) for table in (a, b))
        kernels, ratio = map(np.outer, left.T, right.T), ratios.get(i, 0)
        factors.append([(k, ratio * p, False) for k, p in zip(kernels, penalties, strict=True)])
        if factor.kind == "Spline":
            factors[-1].append((walk_covariance(factor, a, b), ratio, True))
    products = (zip(*each, strict=True) for each in itertools.product(*factors))
    return sum(np.prod(k, axis=0) / sum(p) for k, p, walks in products if any(walks))


def walks(oracle, a, b, terms=None):
    """Return β times what two queries' covariance gains beyond the ranges of some terms."""
    total = np.zeros((len(a.features), len(b.features)), np.longdouble)
    for p, q in itertools.product(a.points, b.points):
        for j in set(p.terms) & set(q.terms) & set(terms or p.terms):
            if any(factor.kind == "Spline" for factor in oracle.terms[j]):
                total += p.loads @ walks_of_term(oracle, j, p.table, q.table) @ q.loads.T
    return total.astype(float)


def model_kernel(oracle, a, b):
    """Return β times the covariance of two queries."""
    return oracle.kernel(a.features, b.features) + walks(oracle, a, b)


def learnt_terms(oracle):
    """Return the random effects whose priors have not shrunk them away."""
    dofs = oracle.penalised_dofs
    return [j for j in oracle.random_terms if dofs[oracle.owner == j].sum() > 1e-3]


def components(oracle):
    """Yield the term and the coordinates of each learnt variance. Slopes have one for each axis."""
    for j in learnt_terms(oracle):
        if (axes := axes_by_term(oracle).get(j)) is None:
            yield j, oracle.owner == j
        for i in axes or ():
            if oracle.weights.sum() > 1e-3 * oracle.ratios[i]:
                yield j, oracle.units[i] > 0


def curvature(oracle, terms, beta, learns_beta):
    """Return that of −log evidence, in the log variances of some masks and then of the noise."""
    rows, penalty = oracle.rows, oracle.penalty
    lengths = np.linalg.norm(rows[:, penalty == 0], axis=0)
    free = linalg.svd(rows[:, penalty == 0] / np.maximum(lengths, 1e-6))[0][:, oracle.n_flat :]
    t = free.T @ (np.sqrt(beta * oracle.weights) * oracle.targets[:, 0])[oracle.counts]
    priors = free.T @ rows[:, penalty > 0] / np.sqrt(penalty[penalty > 0])
    V = np.eye(len(t)) + priors @ priors.T
    parts = [priors * mask[penalty > 0] @ priors.T for mask in terms]
    parts += [V - sum(parts)] * learns_beta
    PV, Pt = np.linalg.solve(V, np.array(parts)), np.linalg.solve(V, t)
    expected = np.einsum("iab,jba->ij", PV, PV) / 2
    observed = (t @ PV) @ (PV @ Pt).T - expected
    is_level = np.allclose((t @ PV @ Pt)[: len(terms)], np.einsum("iaa->i", PV)[: len(terms)], 1e-4)
    return observed if is_level and np.linalg.eigvalsh(observed)[0] > 0 else expected


def satterthwaite(oracle, query, beta, learns_beta):
    """Return 2v²/(gᵀH⁻¹g) for each of a query's estimates; infinite for one without variance."""
    terms, masks = zip(*components(oracle), strict=True)
    v = model_kernel(oracle, query, query).diagonal()
    loads = [oracle.prior_loads(query.features)[:, mask] for mask in masks]
    g = [
        np.diagonal(own @ own.T + walks(oracle, query, query, [j]))
        for j, own in zip(terms, loads, strict=True)
    ]
    g, H = np.array(g + [v - sum(g)] * learns_beta), curvature(oracle, masks, beta, learns_beta)
    doubt = np.sum(g * np.linalg.solve(H, g), axis=0)
    for a, b in itertools.combinations(range(len(terms)), 2):
        if terms[a] == terms[b]:  # their correlation, as in a balanced layout
            doubt += 2 * np.sum(loads[a] * loads[b], axis=1) ** 2 / np.sqrt(H[a, a] * H[b, b])
    return np.divide(2 * v**2, doubt, out=np.full(len(v), np.inf), where=doubt > 0)
