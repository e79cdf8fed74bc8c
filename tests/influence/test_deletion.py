"""What leaving out each group does to linear functions, for several targets, against refits."""

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk._forms.row_model import RowModel
from eqk._influence.census import Census
from eqk._influence.leaving_out import deletions
from eqk._posterior.posterior import model_of
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")


def deleted(post, X, y, groups, weights, queries):
    """Return the moves of the queries' predictions in the groups' order, the owners and `loose`."""
    fitted = model_of(post)
    training = fitted.training(fitted.rows_with_y(X, y, weights, None).beside(groups=groups))
    onto = queries - fitted.solution.shift
    found = list(deletions(RowModel.of(fitted.solution), training, Census.of(training), onto))
    groups, moves, owners, loose = map(np.concatenate, zip(*found, strict=True))
    return moves[np.argsort(groups)], owners, loose


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("targets", [1, 2, 30])
def test_functions_of_several_targets_move_as_in_refits(targets, sparse):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(6), [1, 2, 2, 9, 40, 66]))
    X = np.column_stack([rng.normal(size=(120, 2)), np.arange(120) % 4])
    y, weights = 5 + rng.normal(size=(120, targets)), rng.uniform(0.5, 2, 120)
    basis = Linear([0, 1]) + Categorical(2) if sparse else None
    last = np.eye(4)[np.arange(120) % 4] if sparse else X[:, 2]
    design = np.column_stack([np.ones(120), X[:, :2], last])
    post = eqk.fit(X, y, basis=basis, weights=weights, alpha=0)

    def predictions(kept):
        root = np.sqrt(weights[kept, None])
        return design[:3] @ np.linalg.lstsq(root * design[kept], root * y[kept], rcond=None)[0]

    moves, owners, loose = deleted(post, X, y, groups, weights, design[:3])
    assert_close(moves, [predictions(groups >= 0) - predictions(groups != g) for g in range(6)])
    assert (owners.shape, loose.shape) == ((0,), (0, 3))


def test_a_loose_direction_shows_only_in_the_functions_that_need_it():
    rng = np.random.default_rng(0)
    groups = np.arange(40) % 5
    X, y = np.column_stack([rng.normal(size=40), groups == 3]), rng.normal(size=(40, 2))
    queries = np.array([[1.0, 2, 0], [1, 2, 1]])
    _, owners, loose = deleted(eqk.fit(X, y, alpha=0), X, y, groups, None, queries)
    assert owners.tolist() == [3]
    assert (np.abs(loose) > 1e-10).tolist() == [[False, True]]
