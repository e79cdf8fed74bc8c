"""Batch functions and iterators: one pass or several, and never a result from part of the rows."""

import itertools
import threading
import tracemalloc
from functools import partial

import numpy as np
import pytest
from marks import numpy_is_slow
from source_kinds import CUTS, GROUPS, TARGET, WEIGHTS, X, assert_same, refilled, summarized, tuples

import eqk
from eqk.basis import Categorical, Spline

pytestmark = pytest.mark.usefixtures("backend")


def pairs():
    return tuples(X, TARGET)


def blocks():
    return iter(np.split(X, CUTS))


@pytest.fixture
def post():
    return eqk.fit(X, TARGET)


# Each is given the posterior, then the training rows as `X` and `y`, then the features alone.
ONE_PASS = {
    "fit": lambda post, train, rows: summarized(eqk.fit(*train)),
    "fit with y apart": lambda post, train, rows: summarized(eqk.fit(rows, TARGET)),
    "settled basis": lambda post, train, rows: summarized(
        eqk.fit(*train, basis=Spline(size=6).settle(X))
    ),
    "accumulate": lambda post, train, rows: summarized(eqk.fit(eqk.accumulate(*train))),
    "update": lambda post, train, rows: summarized(eqk.update(post, *train)),
    "predict": lambda post, train, rows: [post.predict(rows)],
    "predictive": lambda post, train, rows: post.predictive(rows).interval(),
    "sample": lambda post, train, rows: [post.sample(rows, 2, seed=0)],
    "contrast": lambda post, train, rows: [post.predict(post.contrast(rows, X[:3]))],
    "diagnose": lambda post, train, rows: [eqk.diagnose(post, *train).cooks_distance],
    "explain": lambda post, train, rows: [eqk.explain(post, X[:3], *train, by="deletion").value],
    "robust_covariance": lambda post, train, rows: [eqk.robust_covariance(post, *train)],
    "product": lambda post, train, rows: [post.smoother(X[:3], rows) @ TARGET],
    "sum_by": lambda post, train, rows: post.smoother(X[:3], rows).sum_by(GROUPS)[1:],
    "top_k": lambda post, train, rows: [eqk.LinearKernel()(X[:3], rows).top_k(2).share],
    "learn": lambda post, train, rows: eqk.LinearKernel.learn(rows, TARGET)[1:],
}


@pytest.mark.parametrize("call", ONE_PASS)
def test_an_iterator_serves_one_pass(call, post):
    found = ONE_PASS[call](post, [pairs()], blocks())
    assert_same(found, ONE_PASS[call](post, [X, TARGET], X))


SEVERAL_PASSES = {
    "unsettled basis": lambda post, rows: eqk.fit(rows, TARGET, basis=Spline(size=6)),
    "leverage": lambda post, rows: eqk.leverage(rows),
    "both sides": lambda post, rows: post.kernel(rows).row_sums(),
    "eigh": lambda post, rows: eqk.LinearKernel()(rows).eigh(),
    "two products": lambda post, rows: [K.row_sums() for K in [post.smoother(X[:3], rows)] * 2],
}


@pytest.mark.parametrize("call", SEVERAL_PASSES)
def test_an_iterator_cannot_serve_two_and_the_error_says_what_to_pass(call, post):
    with pytest.raises((ValueError, TypeError), match="function"):
        SEVERAL_PASSES[call](post, blocks())


@pytest.mark.parametrize("call", SEVERAL_PASSES)
def test_a_function_that_returns_the_same_iterator_is_refused(call, post):
    batches = blocks()
    with pytest.raises(ValueError, match=r"fresh|spent|changed"):
        SEVERAL_PASSES[call](post, lambda: batches)


@pytest.mark.parametrize("call", ["fit", "update", "diagnose", "explain", "robust_covariance"])
def test_a_spent_generator_is_refused(call, post):
    batches = (batch for batch in pairs())
    eqk.fit(batches)
    with pytest.raises(ValueError, match=r"spent|no batch"):
        ONE_PASS[call](post, [batches], None)


def test_a_generator_that_was_partly_read_is_not_the_training_rows(post):
    with pytest.raises(ValueError, match="fit"):
        eqk.diagnose(post, itertools.islice(pairs(), 2, None))


@pytest.mark.parametrize("later", [X[:-1], np.vstack([X, X[:1]])], ids=["shrinks", "grows"])
@pytest.mark.parametrize("call", ["leverage", "both sides", "eigh", "two products"])
def test_a_source_that_changes_its_length_between_passes_is_refused(call, later, post):
    passes_ended = []

    def batches():
        yield from np.split(later if passes_ended else X, CUTS)
        passes_ended.append(True)

    with pytest.raises(ValueError, match=r"changed|fit"):
        SEVERAL_PASSES[call](post, batches)


@pytest.mark.parametrize("call", ["unsettled basis", "leverage", "both sides", "eigh"])
def test_a_source_that_draws_new_rows_on_every_pass_is_refused(call, post):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"changed|fit"):
        SEVERAL_PASSES[call](post, lambda: (rng.normal(size=(100, 3)) for _ in range(3)))


@pytest.mark.parametrize("threads", [1, 3])
def test_large_batches_in_one_buffer_are_not_overwritten_while_in_use(threads):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(150_000, 8)), rng.normal(size=150_000)
    batches = partial(refilled, rows, y, size=20_000)
    expected = eqk.fit(rows, y, alpha=1)
    with eqk.config(threads=threads):
        post = eqk.fit(batches, alpha=1)
        residual = eqk.diagnose(post, batches).residual
    assert_same([*summarized(post), residual], [*summarized(expected), y - expected.predict(rows)])


def test_the_thread_count_changes_no_bit():
    rng = np.random.default_rng(0)
    batches = [(rng.normal(size=(n, 8)), rng.normal(size=n)) for n in (70_000, 3, 50_000, 9_000)]
    fits = []
    for threads in (1, 3):
        with eqk.config(threads=threads):
            fits.append(summarized(eqk.fit(lambda: iter(batches), alpha=1)))
    np.testing.assert_equal(*fits)


@numpy_is_slow
def test_a_stream_is_not_held_in_memory():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(10_000, 8)), rng.normal(size=10_000)
    tracemalloc.start()
    try:
        with eqk.config(threads=2):
            post = eqk.fit(((rows.copy(), y) for _ in range(300)), alpha=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert post.n_rows == 3_000_000
    assert_same([post.coef], [np.linalg.lstsq(rows - rows.mean(axis=0), y, rcond=None)[0]])
    assert peak < 300 * rows.nbytes / 4


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_in_the_source_reaches_the_caller(threads):
    def batches():
        yield X, TARGET
        raise ConnectionError("the database went away")

    with eqk.config(threads=threads), pytest.raises(ConnectionError, match="went away"):
        eqk.fit(batches)


def test_a_bad_row_stops_an_endless_source_and_closes_it():
    closed = threading.Event()

    def batches():
        try:
            yield from itertools.repeat((X, TARGET), 4)
            yield X, np.where(np.arange(len(X)) == 34, np.inf, TARGET)
            yield from itertools.repeat((X, TARGET))
        finally:
            closed.set()

    with pytest.raises(ValueError, match=r"y .*row 1,234"):
        eqk.fit(batches)
    assert closed.wait(30)


def test_levels_that_first_appear_in_a_late_batch():
    levels = np.arange(len(X))[::-1] // 50
    post = eqk.fit(partial(tuples, levels, TARGET), basis=Categorical(0), alpha=1)
    assert_same(
        summarized(post), summarized(eqk.fit(levels, TARGET, basis=Categorical(0), alpha=1))
    )


@pytest.mark.parametrize(
    ("batches", "arguments", "message"),
    [
        ([(X, TARGET), (X[:, :2], TARGET)], {}, "columns"),
        ([(X, TARGET), (X, TARGET[1:])], {}, "y"),
        ([(X, TARGET), X], {}, "y|batch"),
        ([(X, TARGET, WEIGHTS), (X, TARGET)], {}, "weights|batch"),
        ([(X, TARGET, WEIGHTS, WEIGHTS)], {}, "batch|tuple"),
        ([(X, TARGET)], {"y": TARGET}, "y"),
        ([X], {}, "y"),
        ([X, X], {"y": TARGET}, "y"),
        ([X[1:]], {"y": TARGET}, "y"),
        ([X[1:]], {"y": TARGET[1:], "weights": WEIGHTS}, "weights"),
    ],
)
def test_batches_that_do_not_fit_together_are_refused(batches, arguments, message):
    with pytest.raises((ValueError, TypeError), match=rf"\b({message})"):
        eqk.fit(lambda: iter(batches), **arguments)
