"""Workers by firms, trade flows and text, against within, fixest and scikit-learn."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.linear_model import Ridge

import eqk
from benchmarks.case import MB, Case, MissingInputError, Peer, assert_close
from benchmarks.jobs import markets, r
from benchmarks.jobs.inputs import scaled, shape
from benchmarks.jobs.levels import DEMEANED, clustered, fixest

MARKET = "y ~ x + z | worker + firm"
REGIONS = 100


def _market(move: float | None, scale: float) -> tuple[pd.DataFrame, str]:
    firms = REGIONS * scaled(1000, scale)
    table = markets.market(move, workers=10 * firms, firms=firms, regions=REGIONS)
    moving = "firms at random" if move is None else f"{move:.0%} move"
    return table, f"{len(table):,} rows, {10 * firms:,} workers, {firms:,} firms, {moving}"


def _within(table: pd.DataFrame, target: float) -> list[Peer]:
    """It is timed for its demeaning alone."""
    if not find_spec("within"):
        return []
    within = importlib.import_module("within")
    codes = [pd.factorize(table[name], sort=True)[0] for name in ("worker", "firm")]
    design = np.asfortranarray(np.column_stack(codes), np.uint32)
    columns = np.asfortranarray(table[["x", "z", "y"]])

    def check(ours: eqk.Estimates | tuple[np.ndarray, np.ndarray], demeaned: np.ndarray) -> None:
        slopes = np.linalg.lstsq(demeaned[:, :2], demeaned[:, 2], rcond=None)[0]
        assert_close(ours[0] if isinstance(ours, tuple) else ours.estimate, slopes, DEMEANED)

    return [Peer("`within`", lambda: within.solve_batch(design, columns).demeaned, check, target)]


def _same_as_fixest(table: pd.DataFrame, found: eqk.Estimates, theirs: np.ndarray) -> None:
    """fixest's small-sample factor counts every firm, and eqk's one fewer in each connected set."""
    (workers, _), (firms, names) = (pd.factorize(table[name]) for name in ("worker", "firm"))
    size = workers.max() + 1 + len(names)
    graph = sparse.coo_array((np.ones(len(table)), (firms, len(names) + workers)), (size, size))
    n_sets, spare = csgraph.connected_components(graph)[0], len(table) - len(names) - 2
    slopes, errors = np.split(theirs, 2)
    assert_close(found.estimate, slopes, DEMEANED)
    assert_close(found.std, errors * np.sqrt(spare / (spare + n_sets - 1)), DEMEANED)


def market(move: float | None, target: float, scale: float) -> Iterator[Case]:
    """Fit an effect for each worker and each firm, and cluster the errors by worker."""
    table, title = _market(move, scale)
    with closing(r.Session("fixest", table)) as session:
        in_r = fixest(session, MARKET, "worker", target)
        in_r = [replace(peer, check=partial(_same_as_fixest, table)) for peer in in_r]
        yield Case(
            f"`fit` and `infer`, CR1, {title}",
            lambda: clustered(table, MARKET, "worker"),
            [*_within(table, target), *in_r],
            memory_cap=1500 * MB,
            most_rounds=2,
        )


def _with_leverages(table: pd.DataFrame, formula: str) -> tuple[np.ndarray, np.ndarray]:
    post = eqk.fit(table, formula)
    with warnings.catch_warnings(action="ignore", category=eqk.RankWarning):  # of leverages of 1
        leverage = eqk.diagnose(post, table).leverage
    assert_close(leverage.sum(), post.dof, 1e-9)
    return post.coef[:2], leverage


def market_leverage(move: float, target: float, scale: float) -> Iterator[Case]:
    """Find every row's exact leverage, which no peer does."""
    table, title = _market(move, scale)
    yield Case(
        f"`fit` and every leverage, {title}",
        lambda: _with_leverages(table, MARKET),
        _within(table, target),
        most_rounds=1,
    )


def veneto(scale: float) -> Iterator[Case]:
    """Do the same for a real panel, at its own size."""
    if not (folder := os.environ.get("EQK_REFERENCE_DATA")):
        raise MissingInputError("EQK_REFERENCE_DATA does not name the folder of veneto.csv.gz")
    table = pd.read_csv(Path(folder, "veneto.csv.gz"))
    formula = "y ~ age2 + age3 | worker + firm + year"

    def check(ours: tuple[np.ndarray, np.ndarray], slopes: np.ndarray) -> None:
        assert_close(ours[0], slopes, DEMEANED)

    with closing(r.Session("fixest", table)) as session:
        peers = []
        if r.has("fixest"):
            session.run(f"setFixest_nthreads({eqk.info()['threads']}); setFixest_notes(FALSE)")
            code = f"coef(feols({formula}, data))"
            name = "fixest, without leverages"
            peers = [Peer(name, lambda: session.numbers(code), check, 10, in_process=False)]
        yield Case(
            f"`fit` and every leverage, Veneto's {len(table):,} rows",
            lambda: _with_leverages(table, formula),
            peers,
        )


def gravity(scale: float) -> Iterator[Case]:
    """Fit the trade flows that come with fixest, at their own size."""
    if not r.has("fixest"):
        raise MissingInputError("its data come with R's fixest")
    names = ["Euros", "dist_km", "Origin", "Destination", "Product", "Year"]
    formula = "Euros ~ log(dist_km) | Origin^Product^Year + Destination^Product^Year"
    with closing(r.Session("fixest", {"unused": [0]})) as session:
        session.run(f"setFixest_nthreads({eqk.info()['threads']}); setFixest_notes(FALSE)")
        table = pd.DataFrame({name: session.numbers(f"as.numeric(trade${name})") for name in names})
        table = table.astype(dict.fromkeys(names[2:], int))
        code = f"coef(fepois({formula}, trade))"

        def check(post: eqk.Posterior, slope: np.ndarray) -> None:
            assert_close(post.coef[0], slope, DEMEANED)

        yield Case(
            f"Poisson `fit`, {len(table):,} trade flows, by origin and by destination, each "
            "with product and year",
            lambda: eqk.fit(table, formula, family="poisson"),
            [Peer("fixest", lambda: session.numbers(code), check, 1, in_process=False)],
        )


def text(is_learnt: bool, target: float, scale: float) -> Iterator[Case]:
    """Fit a ridge to TF-IDF rows. The peer has one α, even where eqk learns it."""
    X, y = markets.text(documents=scaled(100_000, scale), words=scaled(200_000, scale))
    model, given = Ridge(solver="sparse_cg", tol=1e-10), {"alpha": 1, "beta": 1}

    def check(post: eqk.Posterior, theirs: Ridge) -> None:
        assert_close((eqk.fit(X, y, **given) if is_learnt else post).coef, theirs.coef_, 1e-7)

    yield Case(
        f"ridge on text, {shape(X)}, α {'learnt' if is_learnt else 'given'}",
        lambda: eqk.fit(X, y, **({} if is_learnt else given)),
        [Peer("scikit-learn `sparse_cg`, one α", lambda: model.fit(X, y), check, target)],
        most_rounds=2,
    )
