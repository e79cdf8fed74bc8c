"""Position is trusted only on evidence, and asked about only where it matters."""

import numpy as np
import pytest
from scipy import sparse

import eqk

pd = pytest.importorskip("pandas")

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
Y = 2 * X + RNG.normal(0, 0.1, N)
TABLE = pd.DataFrame({"id": np.arange(N), "x": X, "y": Y})
SHUFFLED = TABLE.sample(frac=1, random_state=0)
SLOPE = np.polyfit(X, Y, 1)[0]
POST = eqk.fit(TABLE[["x"]], Y, alpha=0)

# Each takes rows with the columns x and y.
BY_POSITION = {
    "y apart": lambda rows: eqk.fit(rows, Y, basis=eqk.basis.Linear("x")),
    "predict": lambda rows: POST.predict(rows),
    "diagnose": lambda rows: eqk.diagnose(POST, rows, "y"),
    "explain": lambda rows: eqk.explain(POST, [0.5], rows, "y", by="deletion"),
    "entries": lambda rows: POST.smoother([0.5], rows).to_numpy(),
    "tiles": lambda rows: list(POST.smoother([0.5], rows).tiles()),
    "selection": lambda rows: POST.smoother([0.5], rows)[:, :7].row_sums(),
    "product": lambda rows: POST.smoother([0.5], rows) @ Y,
}
IN_ANY_ORDER = {
    "fit": lambda rows: eqk.fit(rows, "y", basis=eqk.basis.Spline("x")).dof,
    "product": lambda rows: POST.smoother([0.5], rows) @ "y",
    "contrast": lambda rows: POST.predict(POST.contrast(rows)),
    "robust": lambda rows: eqk.robust_covariance(POST, rows, "y"),
}


def in_batches(table):
    return (table.iloc[start : start + 100] for start in range(0, N, 100))


def reshuffling():
    rng = np.random.default_rng(1)
    return lambda: in_batches(TABLE.iloc[rng.permutation(N)])


@pytest.mark.parametrize("call", BY_POSITION)
def test_every_use_of_position_refuses_a_function_that_reshuffles(call):
    with pytest.raises(ValueError, match=r"another order.*keep=|other rows"):
        BY_POSITION[call](reshuffling())


@pytest.mark.parametrize("call", BY_POSITION)
def test_no_use_of_position_refuses_a_function_that_does_not(call):
    assert BY_POSITION[call](lambda: in_batches(TABLE)) is not None


@pytest.mark.parametrize("call", IN_ANY_ORDER)
def test_a_result_that_needs_no_order_is_right(call):
    expected = IN_ANY_ORDER[call](TABLE)
    np.testing.assert_allclose(IN_ANY_ORDER[call](reshuffling()), expected, rtol=1e-6)


WIDE = np.column_stack([np.ones((N, 7)), X])  # only its last column shows the order
FORMS = {
    "array": lambda rows: WIDE[rows],
    "columns first": lambda rows: np.asfortranarray(WIDE[rows], np.float32),
    "sparse": lambda rows: sparse.csr_array(WIDE[rows]),
    "one-hot": lambda rows: sparse.csr_array(np.eye(9)[rows % 9]),
    "table": lambda rows: pd.DataFrame(WIDE[rows]).add_prefix("c"),
    "text": lambda rows: pd.DataFrame({"g": np.array(list("abc"))[rows % 3]}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("swaps", [False, True])
def test_two_rows_that_change_places_are_seen_however_the_batches_are_cut(form, swaps):
    rng, order = np.random.default_rng(0), np.arange(N)

    def batches():
        if swaps:
            order[[555, 556]] = order[[556, 555]]
        return map(FORMS[form], np.split(order.copy(), [rng.integers(1, 500)]))

    if swaps:
        with pytest.raises(ValueError, match="another order"):
            eqk.fit(batches, Y, alpha=1, beta=1)
    else:
        expected = eqk.fit(FORMS[form](order), Y, alpha=1, beta=1).coef
        found = eqk.fit(batches, Y, alpha=1, beta=1).coef
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_no_entry_is_given_out_before_a_reshuffle_is_refused():
    with pytest.raises(ValueError, match="another order"):
        next(eqk.LinearKernel()(reshuffling(), TABLE[:2]).rows(10))


@pytest.mark.parametrize("side", ["weights", "groups"])
def test_any_array_beside_a_function_that_reshuffles_is_refused(side):
    weights = np.ones(N) if side == "weights" else None
    groups = np.arange(N) % 9 if side == "groups" else None
    with pytest.raises(ValueError, match="another order"):
        eqk.infer(POST, reshuffling(), "y", weights=weights, groups=groups)


def test_a_function_is_called_once_more_only_where_nothing_else_shows_its_order():
    def count_calls(call):
        calls = []
        call(lambda: calls.append(None) or in_batches(TABLE))
        return len(calls)

    assert count_calls(lambda rows: eqk.fit(rows, "y", basis=eqk.basis.Linear("x"))) == 1
    assert count_calls(lambda rows: eqk.robust_covariance(POST, rows, Y)) == 1
    assert count_calls(BY_POSITION["y apart"]) == count_calls(POST.predict) == 2
    with pytest.raises(ValueError, match="sums with y differ"):
        eqk.robust_covariance(POST, reshuffling(), Y)


def test_a_function_may_have_new_rows_in_a_later_call():
    today = [TABLE]

    def batches():
        return in_batches(today[0])

    POST.predict(batches)
    today[0] = SHUFFLED
    np.testing.assert_allclose(POST.predict(batches), POST.predict(SHUFFLED))


# Each takes a table, and a series that is paired with it.
PAIRINGS = {
    "y": lambda table, other: eqk.fit(table[["x"]], other, alpha=0).coef,
    "weights": lambda table, other: eqk.fit(table[["x", "y"]], "y", weights=other**2).coef,
    "two sides": lambda table, other: eqk.fit(X, table["y"], weights=other**2).coef,
    "groups": lambda table, other: eqk.robust_covariance(POST, table, "y", groups=other // 1),
    "product": lambda table, other: POST.smoother([0.5], table) @ other,
    "selection": lambda table, other: POST.smoother([0.5], table)[:, :N] @ other,
    "pairs": lambda table, other: eqk.fit(iter([(table[["x"]], other)]), alpha=0).coef,
    "batches": lambda table, other: eqk.fit(in_batches(table[["x"]]), other, alpha=0).coef,
}
LABELS = np.arange(N) * 2 + 5
PLAIN = np.arange(N)
MIXED = SHUFFLED.index.to_numpy()


@pytest.mark.parametrize("call", PAIRINGS)
@pytest.mark.parametrize(
    ("own", "other", "message"),
    [
        (LABELS, LABELS[::-1], "another order"),
        (PLAIN, MIXED, "another order"),
        (MIXED, PLAIN, "another order"),
        (LABELS, LABELS + 2, "other labels"),
        (LABELS, pd.MultiIndex.from_arrays([LABELS, PLAIN]), "other labels"),
    ],
)
def test_indexes_that_disagree_are_refused(call, own, other, message):
    with pytest.raises(ValueError, match=rf"index of .* {message}.*to_numpy"):
        PAIRINGS[call](TABLE.set_axis(own), TABLE["y"].set_axis(other))


@pytest.mark.parametrize("call", PAIRINGS)
@pytest.mark.parametrize(("own", "other"), [(MIXED, MIXED), (PLAIN, LABELS), (LABELS[::-1], PLAIN)])
def test_equal_indexes_or_a_plain_one_pair_by_position(call, own, other):
    found = PAIRINGS[call](TABLE.set_axis(own), TABLE["y"].set_axis(other))
    np.testing.assert_allclose(found, PAIRINGS[call](TABLE, Y))


def test_a_series_follows_the_selected_columns_of_a_smoother():
    smoother = POST.smoother([0.5], TABLE)[:, [7, 3, 5]]
    np.testing.assert_allclose(smoother @ TABLE["y"][[7, 3, 5]], smoother @ Y[[7, 3, 5]])
    with pytest.raises(ValueError, match="another order"):
        smoother @ TABLE["y"][[3, 5, 7]]


def test_both_sides_of_a_matrix_may_be_streams_that_share_one_buffer():
    rows = RNG.normal(size=(3000, 50))
    buffer = np.empty((1500, 50))

    def stream(values):
        for start in (0, 1500):
            buffer[:] = values[start : start + 1500]
            yield buffer

    kernel = eqk.LinearKernel()(lambda: stream(rows), lambda: stream(-rows))
    found = np.concatenate([batch[:, :5] for _, batch in kernel.rows(1000)])
    np.testing.assert_allclose(found, -rows @ rows[:5].T, atol=1e-10)
