"""Every public name, with its signature. What is listed here must keep working in every release.

A failure is either a break, or a new public name. List a name only if it is meant to last, and
otherwise start it with an underscore. A line may gain an argument that has a default; it may not
lose, rename or reorder one, or change a default.
"""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest

import eqk
from eqk import basis

MODULES = {
    "eqk": [
        "AccuracyWarning",
        "BackendWarning",
        "DataWarning",
        "Diagnostics",
        "EqkWarning",
        "Estimates",
        "EvidenceWarning",
        "LazyMatrix",
        "LeaveGroupOut",
        "LinearKernel(variance=1.0)",
        "Moments",
        "OrderWarning",
        "Posterior",
        "Predictive",
        "Predictor",
        "Query",
        "RankWarning",
        "TopK",
        (
            "accumulate(X, y=None, *, basis=None, weights=None, offset=None, missing='raise', "
            "family='gaussian')"
        ),
        "balance(post, query, X, *, by, columns, weights=None, offset=None)",
        "basis",
        (
            "calibrate(post, X, y=None, *, weights=None, offset=None, held_out=False, by=None, "
            "bins=None)"
        ),
        "config(*, threads=None, backend=None, progress=None)",
        "diagnose(post, X, y=None, *, weights=None, offset=None, out=None, keep=None)",
        (
            "explain(post, Xq, X, y=None, *, weights=None, offset=None, k=10, by='weight', "
            "leverage=None)"
        ),
        "export(post, path)",
        "family",
        (
            "fit(X, y=None, *, basis=None, weights=None, offset=None, alpha=None, beta=None, "
            "intercept=True, missing='raise', family='gaussian', start=None)"
        ),
        (
            "influential_set(post, query, X, y=None, *, groups=None, weights=None, offset=None, "
            "crosses=0.0, most=None, aim='estimate', delete=None, errors=None, level=0.95)"
        ),
        (
            "infer(post, X=None, y=None, *, of=None, groups=None, time=None, lags=None, "
            "weights=None, offset=None, errors=None, level=0.95)"
        ),
        "info()",
        (
            "jackknife_plus(post, Xq, X, y=None, *, level=0.95, weights=None, offset=None, "
            "query_offset=None)"
        ),
        "leave_group_out(post, X, y=None, groups=None, *, weights=None, offset=None)",
        "leverage(X, *, basis=None, ridge=0.0, intercept=True)",
        "load(path, *, functions=())",
        (
            "robust_covariance(post, X, y=None, *, groups=None, weights=None, offset=None, "
            "kind='jackknife')"
        ),
        "save(post, path)",
        "squared_distances(X, Y=None, *, out=None)",
        (
            "two_stage(X, formula, *, of=None, groups=None, time=None, lags=None, weights=None, "
            "errors=None, level=0.95, missing='raise')"
        ),
        "update(post, X, y=None, *, weights=None, offset=None, forget=1.0)",
    ],
    "eqk.basis": [
        "Basis",
        "Categorical(column, *, levels=None, reference=None, alpha=None, floor=True, slopes=None)",
        "Constant(*, alpha=None)",
        "Custom(function, size, *, columns=None, alpha=None)",
        "Fourier(column=0, *, period, order=3, alpha=None)",
        "Gaussian(columns=None, *, centers=20, width=None, alpha=None)",
        "Linear(columns=None, *, standardize=False, alpha=None)",
        "Polynomial(column=0, *, degree=3, alpha=None)",
        "RandomFourier(columns=None, *, size=256, lengthscale=None, seed=0, alpha=None)",
        "Sigmoid(column=0, *, centers=20, width=None, alpha=None)",
        "Spline(column=0, *, size=20, knots=None, period=None, alpha=None)",
        "Term",
    ],
    "eqk.family": [
        "Binomial(link='logit')",
        "Family",
        "Gamma()",
        "Gaussian()",
        "NegativeBinomial(theta=None)",
        "Poisson()",
    ],
    "eqk.plot": [
        "estimates(est, *, ax=None)",
        "explanation(result, *, query=0, labels=None, ax=None)",
        "influence(diagnostics, *, k=5, labels=None, ax=None)",
        "kernel(post, Xq, X=None, *, column=None, kind='curves', ax=None)",
        "term(post, term, Xq=None, *, level=0.95, scale='link', ax=None)",
    ],
    "eqk.sklearn": [
        (
            "BayesianClassifier(*, basis=None, formula=None, alpha=None, fit_intercept=True, "
            "missing='raise')"
        ),
        (
            "BayesianRegressor(*, basis=None, formula=None, alpha=None, beta=None, "
            "fit_intercept=True, missing='raise')"
        ),
    ],
}

# A class lists what it adds to its public base. Results are made by eqk alone, so how they are
# constructed is not public.
WARNINGS = [name for name in MODULES["eqk"] if name.endswith("Warning")]
OF_A_QUERY = [
    "__add__(other)",
    "__radd__(other)",
    "__mul__(factor)",
    "__rmul__(factor)",
    "named(name)",
]
CLASSES = {
    **{name: [] for name in WARNINGS},
    "Basis": [
        "__add__(other)",
        "__mul__(other)",
        "__call__(X)",
        "__radd__(other)",
        "feature_names",
        "settle(X, *, weights=None)",
        "terms",
    ],
    "Diagnostics": [
        "cooks_distance",
        "leverage",
        "loo_residual",
        "loo_std",
        "press",
        "residual",
        "standardized",
        "studentized",
        "to_frame()",
    ],
    "Estimates": [
        "__getitem__(name)",
        "adjusted_r2",
        "n_rows",
        "r2",
        "target",
        "within_r2",
        "covariance",
        "df",
        "estimate",
        "high",
        "low",
        "names",
        "p",
        "std",
        "t",
        "to_frame()",
        "wald()",
    ],
    "LazyMatrix": [
        "T",
        "__array__(dtype=None, copy=None)",
        "__getitem__(key)",
        "__matmul__(V)",
        "__rmatmul__(V)",
        "diagonal()",
        "dtype",
        "eigh(k=None)",
        "matvec(V)",
        "ndim",
        "rmatvec(V)",
        "row_sums()",
        "rows(batch=None, *, out=None)",
        "shape",
        "sum_by(groups, *, values=None)",
        "tiles()",
        "to_numpy(*, out=None)",
        "top_k(k, *, by='abs')",
    ],
    "LeaveGroupOut": [
        "coef",
        "labels",
        "prediction",
        "to_frame()",
    ],
    "LinearKernel": [
        "__call__(X, Y=None)",
        "condition(X, y, *, noise_variance)",
        "grad_variance(X, Y=None)",
        "grad_x1(x1, x2)",
        "grad_x2(x1, x2)",
        "learn(X, y)",
        "log_marginal_likelihood(X, y, *, noise_variance)",
        "normalized(X, Y=None)",
        "sample_prior(X, n=1, *, seed=None)",
        "variance",
        "vjp(X, Y, G)",
    ],
    "Moments": [
        "__add__(other)",
        "__radd__(other)",
        "__mul__(c)",
        "__rmul__(c)",
        "basis",
        "effective_rows",
        "n_rows",
        "target(j)",
    ],
    "Posterior": [
        "alpha",
        "basis",
        "beta",
        "coef",
        "coef_covariance",
        "coef_std",
        (
            "contrast(Xa=None, Xb=None, *, coef=None, weights=None, offset=None, scale='target', "
            "name=None)"
        ),
        "slope(column, X, *, weights=None, offset=None, scale='target', name=None)",
        "variances()",
        "covariance(X1, X2=None)",
        "deviance",
        "family",
        "n_separated",
        "dof",
        "feature_names",
        "intercept",
        "intercept_std",
        "kernel(X1, X2=None)",
        "log_evidence",
        "effective_rows",
        "moments",
        "target(j)",
        "target_names",
        "n_rows",
        "predict(Xq, *, offset=None, out=None, missing=None, keep=None, scale='target')",
        "predictive(Xq, *, weights=None, offset=None, out=None, missing=None, keep=None)",
        "r2",
        "sample(Xq, n=1, *, seed=None, offset=None, scale='target')",
        "smoother(Xq, X, y=None, *, weights=None, offset=None)",
        "summary(*, covariance=None)",
        "term(term, Xq)",
    ],
    "Predictor": [
        "basis",
        "coef",
        "family",
        "feature_names",
        "intercept",
        "predict(Xq, *, offset=None, out=None, missing=None, keep=None, scale='target')",
        "target_names",
    ],
    "Predictive": [
        "interval(level=0.95, *, latent=False)",
        "to_frame()",
        "latent_std",
        "link",
        "mean",
        "std",
    ],
    "Query": OF_A_QUERY,
    "Term": [
        "alpha",
    ],
    "TopK": [
        "index",
        "share",
        "to_frame()",
        "value",
    ],
    "summary": [],
    "term": OF_A_QUERY,
}

TERMS = [
    basis.Categorical(0),
    basis.Constant(),
    basis.Custom(np.sin, 1),
    basis.Fourier(period=1),
    basis.Gaussian(),
    basis.Linear(),
    basis.Polynomial(),
    basis.RandomFourier(),
    basis.Sigmoid(),
    basis.Spline(),
]
ADDED_BY_A_TERM = {"Categorical": ["levels"]}

OPERATORS = {
    f"__{name}__"
    for name in (
        "add",
        "radd",
        "mul",
        "rmul",
        "array",
        "call",
        "getitem",
        "len",
        "matmul",
        "rmatmul",
    )
}
EXTRAS = {"eqk.plot": "matplotlib", "eqk.sklearn": "sklearn"}
X = np.arange(12.0)
Y = np.sin(X)


def signature(function):
    """Return the names, kinds and defaults of the parameters, without annotations."""
    found = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in found]))


def load(name):
    if name in EXTRAS:
        pytest.importorskip(EXTRAS[name])
    return importlib.import_module(name)


def public(names):
    return {name for name in names if not name.startswith("_")}


def exports(module):
    """Describe a module's names; a class that users do not construct has no signature."""
    bare = (eqk.LazyMatrix, eqk.Moments, eqk.Posterior, eqk.TopK, eqk.Query)
    bare += (eqk.Diagnostics, eqk.Estimates, eqk.LeaveGroupOut, eqk.Predictive, eqk.Predictor)
    bare += tuple(getattr(eqk, name) for name in WARNINGS)
    bare += (basis, basis.Basis, basis.Term, eqk.family, eqk.family.Family)
    items = {name: getattr(module, name) for name in module.__all__}
    return {name + ("" if item in bare else signature(item)) for name, item in items.items()}


def members(instance):
    """Describe the attributes, methods and operators that eqk gives an object."""
    classes = [cls for cls in type(instance).__mro__ if cls.__module__.startswith("eqk.")]
    names = {name for cls in classes for name in vars(cls)} | set(getattr(instance, "__dict__", ()))
    items = {name: getattr(instance, name, None) for name in public(names) | (names & OPERATORS)}
    return {
        name + (signature(item) if inspect.ismethod(item) else "") for name, item in items.items()
    }


@pytest.fixture(scope="module")
def instances(tmp_path_factory):
    post = eqk.fit(X, Y, basis=basis.Linear() + basis.Polynomial(), alpha=1, beta=1)
    eqk.export(post, path := tmp_path_factory.mktemp("public") / "model.eqk")
    return {
        "Basis": post.basis,
        "Diagnostics": eqk.diagnose(post, X, Y),
        **{name: getattr(eqk, name)() for name in WARNINGS},
        "Estimates": eqk.infer(eqk.fit(X, Y, alpha=0)),
        "LazyMatrix": post.kernel(X),
        "LeaveGroupOut": eqk.leave_group_out(post, X, Y, X % 3),
        "LinearKernel": eqk.LinearKernel(),
        "Moments": eqk.accumulate(X, Y),
        "Posterior": post,
        "Predictive": post.predictive(X),
        "Predictor": eqk.load(path),
        "Term": basis.Linear().settle(X),
        "TopK": eqk.explain(post, X, X),
        "Query": post.contrast(coef=0),
        "summary": post.summary(),
        "term": post.term(0, X),
    }


def test_no_other_module_is_public():
    found, packages = {"eqk"}, [eqk]
    for package in packages:
        for name in public(info.name for info in pkgutil.iter_modules(package.__path__)):
            found.add(name := f"{package.__name__}.{name}")
            if name not in EXTRAS and hasattr(module := load(name), "__path__"):
                packages.append(module)
    assert found == set(MODULES)


@pytest.mark.parametrize("name", MODULES)
def test_exports(name):
    assert exports(load(name)) == set(MODULES[name])


@pytest.mark.parametrize("name", MODULES)
def test_a_module_has_no_public_name_beside_its_exports(name):
    module = load(name)
    found = public(vars(module))
    if hasattr(module, "__path__"):
        found |= public(info.name for info in pkgutil.iter_modules(module.__path__))
    else:  # a plain module cannot hide what it imports
        found = {n for n in found if getattr(vars(module)[n], "__module__", None) == name}
    assert {n for n in found if f"{name}.{n}" not in EXTRAS} == set(module.__all__)


@pytest.mark.parametrize("name", CLASSES)
def test_members(instances, name):
    inherited = CLASSES["Basis"] if name == "Term" else []
    assert members(instances[name]) == {*CLASSES[name], *inherited}


def test_every_exported_class_has_its_members_listed():
    exported = {n for m in (eqk, basis) for n in m.__all__ if inspect.isclass(getattr(m, n))}
    assert exported <= {*CLASSES, *(type(term).__name__ for term in TERMS)}


@pytest.mark.parametrize("term", TERMS, ids=lambda term: type(term).__name__)
def test_members_of_terms(term):
    own = ADDED_BY_A_TERM.get(type(term).__name__, [])
    assert members(term.settle(X)) == {*CLASSES["Basis"], *CLASSES["Term"], *own}


def test_members_of_the_estimator():
    estimator = load("eqk.sklearn").BayesianRegressor(alpha=1)
    estimator.fit(pytest.importorskip("pandas").DataFrame({"x": X}), Y)
    # scikit-learn writes a set_<method>_request into the class for each method.
    assert {line for line in members(estimator) if not line.startswith("set_")} == {
        "alpha",
        "basis",
        "beta",
        "get_params(deep=True)",
        "coef_",
        "feature_names_in_",
        "formula",
        "missing",
        "fit(X, y, sample_weight=None)",
        "fit_intercept",
        "intercept_",
        "n_features_in_",
        "partial_fit(X, y, sample_weight=None)",
        "posterior_",
        "predict(X, return_std=False)",
        "score(X, y, sample_weight=None)",
    }


def test_members_of_the_classifier():
    estimator = load("eqk.sklearn").BayesianClassifier(alpha=1).fit(X[:, None], Y > 0)
    assert {line for line in members(estimator) if not line.startswith("set_")} == {
        "alpha",
        "basis",
        "classes_",
        "formula",
        "missing",
        "coef_",
        "decision_function(X)",
        "fit(X, y, sample_weight=None)",
        "fit_intercept",
        "get_params(deep=True)",
        "intercept_",
        "n_features_in_",
        "posterior_",
        "predict(X)",
        "predict_proba(X)",
        "score(X, y, sample_weight=None)",
    }


def test_what_a_family_adds_to_diagnostics():
    checks = eqk.diagnose(eqk.fit(X, Y > 0, family="binomial", alpha=1), X, Y > 0)
    added = {"deviance_residual", "working_target", "working_weight"}
    assert members(checks) == {*CLASSES["Diagnostics"], *added}


def test_version_and_info():
    assert isinstance(eqk.__version__, str)
    assert set(eqk.info()) == {"backend", "blas", "simd", "threads"}
