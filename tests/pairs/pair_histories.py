"""What may happen to a model between its first fit and a call."""

import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import eqk


class Step(NamedTuple):
    apply: Callable  # from the case, the posterior and a mask of new rows, to a posterior
    wants: Callable = lambda case, rng: False  # a mask of the rows that it takes, if they are left
    forget: float = 1.0
    makes_sums: bool = False  # so that wide rows are held no more


def some_rows(case, rng):
    return rng.random(case.n) < 0.12


def few_levels(case, rng):
    return np.isin(case.table["g"], [2, 3]) & (case.table["h"] != 1) & (rng.random(case.n) < 0.7)


def the_first_level(case, rng):
    return case.table["g"] == 0


def rows_that_do_not_count(case, rng):
    return ~case.counts


def updated(case, post, rows, forget=1.0):
    X, y, sides = case.batch_of(rows, is_later=True)
    return eqk.update(post, X, y, **sides, forget=forget)


def merged(case, post, rows):
    return eqk.fit(post.moments + case.accumulated(rows), **case.settings)


def merged_backwards(case, post, rows):
    return eqk.fit(sum([case.accumulated(rows), post.moments]), **case.settings)


def updated_by_moments(case, post, rows):
    return eqk.update(post, case.accumulated(rows))


def discounted(case, post, rows):
    return eqk.fit(0.8 * post.moments, **case.settings)


def saved(case, post, rows):
    eqk.save(post, path := case.new_folder() / "model.eqk")
    return eqk.load(path, functions=case.functions)


STEPS = {
    "update": Step(updated, some_rows),
    "update that lacks levels": Step(updated, few_levels),
    "update with a new first level": Step(updated, the_first_level),
    "update with no rows": Step(updated),
    "update with no row that counts": Step(updated, rows_that_do_not_count),
    "update that forgets": Step(lambda *args: updated(*args, 0.6), some_rows, forget=0.6),
    "update by moments": Step(updated_by_moments, some_rows, makes_sums=True),
    "merge": Step(merged, the_first_level, makes_sums=True),
    "merge into few levels": Step(merged_backwards, few_levels, makes_sums=True),
    "merge with no rows": Step(merged_backwards, makes_sums=True),
    "discount": Step(discounted, forget=0.8),
    "fit of the moments": Step(lambda case, post, _: eqk.fit(post.moments, **case.settings)),
    "save": Step(saved),
    "pickle": Step(lambda case, post, _: pickle.loads(pickle.dumps(post))),
}
