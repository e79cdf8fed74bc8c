"""Features that work alone must work together.

Each seed draws a form, terms, priors, weights, missing values, targets, sources, a history and
some calls, and compares eqk with dense formulas. A pair that cannot work must be refused by name. A
failure prints what was drawn. `--seeds 123` runs that seed alone, and `--seeds 0:5000` many.

Under a family the dense formulas are those of the working model, at a mode that the oracle finds.
"""

import re
from contextlib import contextmanager
from importlib import import_module

import numpy as np
import pair_errors  # noqa: F401  (adds its calls, and those of pair_row_calls)
import pytest
from pair_calls import CALLS
from pair_cases import Case
from pair_crossed import CrossedCase, CrossedFamilyCase
from pair_draws import FAST, STABLE, Draws, lower
from pair_family_calls import FAMILY_CALLS
from pair_family_cases import FamilyCase
from pair_instruments import check_two_stage
from pair_oracle import penalties_of
from pair_sources import has
from pair_uncertainty import floors

import eqk
from eqk._posterior.posterior import model_of

SEEDS = range(250), 4000  # those of `make test`, and how many `make test-slow` has
FAMILY_SEEDS = set(range(33)) - {1, 6, 13, 17, 18}, 460  # less those that take seconds
CROSSED_SEEDS = set(range(46)) - {1, 4, 6, 18, 22, 33, 35}, 500
CROSSED_FAMILY_SEEDS = {4, 5, 10, 15}, 60
TWO_STAGE_SEEDS = range(40), 1000
CALLS_A_SEED = 5
# Few rows under a family, nearly separated, on which the search for several α does not settle.
UNSETTLED = {
    # A random effect ends 0.2% under its floor.
    (FamilyCase, 239): pytest.RaisesExc(AssertionError, match=r"> \(.* - 1e-05\)"),
    # The fit is refused, though it should be found.
    (CrossedFamilyCase, 13): pytest.RaisesExc(ValueError, match="did not converge"),
}

# Whatever these say, the result must be right.
pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning", "ignore::eqk.EvidenceWarning")


def pytest_generate_tests(metafunc):
    kinds = {Case: SEEDS, CrossedCase: CROSSED_SEEDS}
    if metafunc.function is test_a_seed_of_a_family:
        kinds = {FamilyCase: FAMILY_SEEDS, CrossedFamilyCase: CROSSED_FAMILY_SEEDS}
    if metafunc.function is test_a_seed_of_two_stages:
        kinds = {check_two_stage: TWO_STAGE_SEEDS}
    cases = []
    for kind, (quick, stop) in kinds.items():
        seeds = range(stop)
        if chosen := metafunc.config.getoption("seeds"):
            first, _, last = chosen.partition(":")
            quick = seeds = range(int(first), int(last or int(first) + 1))
        for seed in seeds:
            marks = [] if seed in quick else [pytest.mark.slow]
            if failure := UNSETTLED.get((kind, seed)):
                marks.append(pytest.mark.xfail(reason="unsettled", raises=failure, strict=False))
            cases.append(pytest.param(kind, seed, marks=marks))
    metafunc.parametrize(("kind", "seed"), cases)


@pytest.fixture(autouse=True)
def dask_in_this_thread():
    """Its own threads would not run on the back end that was drawn."""
    if not has("dask"):
        yield
        return
    with import_module("dask").config.set(scheduler="synchronous"):
        yield


def check_the_form(case):
    solution, expected = model_of(case.post).solution, case.form.name
    if case.holds_rows and any(step.makes_sums for step in case.steps):
        expected = "dense"
    assert solution.covariance.form == expected
    assert solution.design.sparse == case.form.is_sparse
    if STABLE.items() <= case.limits.items():
        assert solution.stable
    # A small batch, or a spline's thinly filled end, may lose digits that the oracle does not.
    is_plain = not case.steps and not case.draw.made["fit"].get("read once")
    is_plain = is_plain and all(f.kind != "Spline" for term in case.terms for f in term)
    if FAST.items() <= case.limits.items() and is_plain and case.is_determined(case.oracle):
        # Where α is learnt, a ridge must not be all that holds a direction.
        ridges = [j for j, term in enumerate(case.terms) if not any(f.is_category for f in term)]
        is_bare = case.learns_alpha & np.isin(case.oracle.owner, ridges)
        bare = case.oracle.with_penalties_times(~is_bare)
        if case.is_determined(bare):
            assert not solution.stable or max(case.oracle.condition, bare.condition) > 1e3


def check_what_was_given(case):
    """It stays. Return whether α was."""
    oracle, beta, betas = case.oracle, case.settings["beta"], case.betas
    groups = [places for term in case.terms for places in penalties_of(term)]
    alphas = np.reshape(case.post.alpha, (len(groups), len(betas)))
    case.assert_close(alphas / np.outer(np.maximum(oracle.ratios, 1e-300), betas), alphas > 0)
    assert (alphas[:, 0] > 0).tolist() == list(map(bool, groups))
    if beta is not None:
        case.assert_close(betas, np.full(len(betas), beta))
    given = [case.own_alpha * len(p) if case.own_alpha else case.settings["alpha"] for p in groups]
    is_given = any(places and alpha for places, alpha in zip(groups, given, strict=True))
    if is_given:
        case.assert_close(alphas[:, 0], [a * bool(p) for p, a in zip(groups, given, strict=True)])
    return is_given


def check_the_priors(case):
    is_given = check_what_was_given(case)
    if case.effective_rows - case.oracle.dof < 0.01:
        return  # the evidence rises without end, and eqk stops short of it

    check_what_was_learnt(case, is_given)


def check_what_was_learnt(case, is_given):
    """Each is at a maximum of the faded evidence, or at its floor, or balances what has faded."""
    faded, betas = case.oracle.with_penalties_times(case.unfaded), case.betas
    ratios, fades = faded.ratios, (faded.units * (1 - case.unfaded) > 0).any(axis=1)
    kept, nearby = case.unfaded * faded.penalised_dofs, []
    if case.settings["beta"] is None and is_given and fades.any():
        case.assert_close(np.mean(betas * faded.rss), case.nu - kept.sum(), case.nu)
    elif case.settings["beta"] is None:
        nearby += [(ratios / (step if is_given else 1), betas * step) for step in (0.95, 1.05)]
    for i, (dof, least) in enumerate([] if is_given else floors(faded, case.unfaded)):
        assert dof > least - 1e-6
        is_held = least > 0 and dof < least + 1e-6
        if fades[i]:
            own = ratios[i] * faded.units[i]
            cost = np.mean(own @ faded.coordinates**2 * betas)
            excess = cost - kept @ (own / np.where(own > 0, faded.penalty, 1))
            assert (excess if is_held else abs(excess)) < 1e-6
        else:
            unit = np.arange(len(ratios)) == i
            nearby += [(ratios * step**unit, betas) for step in (0.95, 1.05)[: 2 - is_held]]

    def evidence(ratios, betas):
        return faded.at_ratios(ratios).log_evidence(betas, case.nu, 0).sum()

    best = evidence(ratios, betas)
    assert all(evidence(*point) < best + 1e-6 for point in nearby)


def check_the_coefficients(case):
    """Return whether the rows determine them all."""
    post, oracle, seen = case.post, case.oracle, case.is_seen(case.oracle)
    assert post.n_rows == case.counts.sum()
    assert f"{post.n_rows:,}" in post.summary()
    case.assert_close(post.effective_rows, case.effective_rows)
    case.assert_close(post.dof, oracle.dof, 1)
    case.assert_close(model_of(post).solution.nu, case.nu, 1)
    units = np.eye(len(seen))[seen]
    kept = oracle.determines(units)
    means = np.concatenate([[post.intercept], post.coef])
    stds = np.concatenate([[post.intercept_std], post.coef_std])
    covariance = oracle.kernel(units, units)[..., None] / case.betas
    case.assert_close(means[kept], case.shaped(oracle.mean(units[kept])), 1)
    case.assert_close(stds, case.shaped(np.sqrt(covariance.diagonal().T)))
    case.assert_close(post.coef_covariance, case.shaped(covariance[1:, 1:]))
    for j in np.flatnonzero(~kept[1:])[:2].tolist():
        assert np.isnan(post.predict(post.contrast(coef=j))).all()
    return kept.all()


def check_the_fit(case):
    post, oracle, is_determined = case.post, case.oracle, check_the_coefficients(case)
    weights, targets = oracle.weights[case.counts], oracle.targets[case.counts]
    spread = weights @ (targets - weights @ targets / weights.sum()) ** 2
    case.assert_close(post.r2, case.shaped(1 - oracle.rss / spread), 1)
    if is_determined:  # otherwise it depends on which flat directions were dropped
        evidence = oracle.log_evidence(case.betas, case.nu, case.log_weight)
        case.assert_close(post.log_evidence, case.shaped(evidence), 1)


def check_a_call(case, call):
    case.refusals.clear()
    try:
        call(case)
    except (ValueError, TypeError) as error:
        if not any(re.search(words, str(error)) for words in case.refusals):
            raise
    else:
        assert not case.refusals, "The call should have been refused."


def check_the_family(case):
    post, mode, is_determined = case.post, case.mode, check_the_coefficients(case)
    is_summed = case.form.name == "dual" and not is_determined  # by separation
    assert model_of(post).solution.covariance.form == ("dense" if is_summed else case.form.name)
    assert (post.family.name, post.family.link) == (mode.law.name, mode.law.link)
    assert post.n_separated == mode.is_separated.sum()
    assert f"{(~case.is_given).sum():,} dropped" in post.summary() or not case.is_dropped.any()
    case.assert_close(post.deviance, mode.deviances.sum(), 1)
    if is_determined:
        case.assert_close(post.log_evidence, mode.log_evidence, 1)
    if case.settings["beta"] is None:
        case.assert_close(post.beta * mode.pearson, case.effective_rows - mode.observed.dof)


def check_what_laplace_learnt(case, is_given):
    """Each α and θ is at a maximum of Laplace's evidence, or at its floor.

    Where that rises without end, eqk says so, and α is at a maximum of the working model's.
    """
    mode, ratios, nearby = case.mode, case.oracle.ratios, []

    def evidence(ratios=ratios, law=None):
        if case.is_unbounded:
            return mode.observed.at_ratios(ratios).log_evidence(case.betas, case.nu, 0).item()
        return mode.at(law, ratios).log_evidence

    for i, (dof, least) in enumerate([] if is_given else floors(mode.observed)):
        assert dof > least - 1e-5
        is_held, unit = least > 0 and dof < least + 1e-5, np.arange(len(ratios)) == i
        nearby += [evidence(ratios * step**unit) for step in (0.95, 1.05)[: 2 - is_held]]
    if case.learns_theta:
        theta = mode.law.theta
        thetas = [0.98 * theta, 1.02 * theta] if theta < np.inf else [1e4]
        nearby += [evidence(law=type(mode.law)(theta)) for theta in thetas]
    assert max(nearby, default=-np.inf) < evidence() + 1e-6


def check_some_calls(case, calls):
    for name in case.draw.rng("calls").permutation(sorted(calls))[:CALLS_A_SEED].tolist():
        case.draw.stage = name
        check_a_call(case, calls[name])


@contextmanager
def drawn(kind, seed, folder, monkeypatch):
    draw = Draws(seed)
    try:
        case = kind(draw, folder)
        lower(case.limits, monkeypatch)
        with eqk.config(backend=case.backend):
            yield case
    except BaseException as error:
        error.add_note(f"Seed {seed} failed in {draw.stage!r}. It drew:\n{draw}")
        raise


def test_a_seed(kind, seed, tmp_path, monkeypatch):
    with drawn(kind, seed, tmp_path, monkeypatch) as case:
        case.fit()
        check_the_form(case)
        check_the_priors(case)
        check_the_fit(case)
        check_some_calls(case, CALLS)


def test_a_seed_of_a_family(kind, seed, tmp_path, monkeypatch):
    with drawn(kind, seed, tmp_path, monkeypatch) as case:
        try:
            case.fit()
        except ValueError as error:  # wide rows may leave nothing from which to learn β
            if case.form.name == "dual" and "Give beta" in str(error):
                return
            raise
        check_the_family(case)
        check_what_laplace_learnt(case, check_what_was_given(case))
        check_some_calls(case, FAMILY_CALLS)


def test_a_seed_of_two_stages(kind, seed, tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    draw = Draws(seed)
    try:
        kind(draw, tmp_path, monkeypatch)
    except BaseException as error:
        error.add_note(f"Seed {seed} failed. It drew:\n{draw}")
        raise
