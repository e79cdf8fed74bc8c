"""The jobs, by name.

A job takes a scale, the part of its full work to do, makes its input and yields a `Case`. What
follows the `yield` cleans up.

`compare` imports these modules with older builds of eqk, so none may look up a newer name of eqk's
until its job runs, not even in an annotation.
"""

from contextlib import AbstractContextManager, contextmanager
from functools import partial

from benchmarks.case import Case
from benchmarks.jobs import (
    bases,
    crossed,
    embeddings,
    families,
    fitting,
    inference,
    influence,
    instruments,
    kernels,
    levels,
    streams,
    sweep,
    wide,
)

JOBS = {
    "fit_narrow": fitting.narrow,
    "fit_medium": fitting.medium,
    "fit_wide": fitting.wide,
    "fit_few_rows_large": wide.large_fit,
    "fit_few_rows_small": wide.small_fit,
    "fit_stable": fitting.stable,
    "fit_many_targets": fitting.many_targets,
    "evidence_2048": fitting.evidence_2048,
    "evidence_4096": fitting.evidence_4096,
    "fit_tiny": fitting.tiny,
    "predictive_one_row": fitting.predictive_one_row,
    "predict_one_dict": fitting.predict_one_dict,
    "update_and_sample": fitting.update_and_sample,
    "cholesky": fitting.cholesky,
    "diagnose_alone": influence.diagnose_alone,
    "diagnose_with_fit": influence.diagnose_with_fit,
    "infer_clustered": inference.clustered,
    "infer_clustered_stream": inference.clustered_stream,
    "infer_many_metrics": inference.many_metrics,
    "two_stage": instruments.two_stage,
    "smoother_product": influence.smoother_product,
    "smoother_top_k": influence.smoother_top_k,
    "smoother_rows": influence.smoother_rows,
    "smoother_rows_out": influence.smoother_rows_out,
    "influential_set": influence.influential_set,
    "embedded_top_k_1000": partial(embeddings.top_k, 1000, 1.2),
    "embedded_top_k_100": partial(embeddings.top_k, 100, 1),
    "embedded_one_query": embeddings.one_query,
    "embedded_deletion": embeddings.deletion,
    "embedded_predict": embeddings.predict,
    "gram_matrix": kernels.gram_matrix,
    "gram_top_k": kernels.gram_top_k,
    "gram_sparse_top_k": wide.sparse_top_k,
    "gram_eigh": kernels.gram_eigh,
    "gp_learn": kernels.gp_learn,
    "one_spline": bases.one_spline,
    "four_splines": bases.four_splines,
    "flight_splines": bases.flights,
    "products": bases.products,
    "gaussian_features": bases.gaussian_features,
    "fourier_features": bases.fourier_features,
    "levels_sorted": levels.panel_sorted,
    "levels_shuffled": levels.panel_shuffled,
    "levels_diagnose": levels.panel_diagnose,
    "levels_stream": levels.panel_stream,
    "levels_shards": levels.shards,
    "levels_influential_set": levels.influential_set,
    "levels_flights": levels.flights,
    "levels_insteval": levels.insteval,
    "levels_slopes": levels.correlated_slopes,
    "market_few_move": partial(crossed.market, 0.02, 3),
    "market_more_move": partial(crossed.market, 0.08, 3),
    "market_random": partial(crossed.market, None, 1.5),
    "market_few_leverage": partial(crossed.market_leverage, 0.02, 1),
    "market_more_leverage": partial(crossed.market_leverage, 0.08, 1 / 8),
    "veneto": crossed.veneto,
    "gravity": crossed.gravity,
    "text_given": partial(crossed.text, False, 2.5),
    "text_learnt": partial(crossed.text, True, 0.5),
    "logistic_narrow": families.logistic_narrow,
    "logistic_wide": families.logistic_wide,
    "logistic_stream": families.logistic_stream,
    "poisson_panel": families.poisson_panel,
    "binomial_splines": families.binomial_splines,
    "stream": streams.batches,
    "parquet": streams.parquet,
}

SWEEP = {f"sweep_{width:04}_{key}": (width, key) for width in sweep.WIDTHS for key in sweep.FORMS}


def open_case(name: str, scale: float) -> AbstractContextManager[Case]:
    """Return a context that holds the input of a job in `JOBS` or `SWEEP`."""
    if name in SWEEP:
        return contextmanager(sweep.point)(*SWEEP[name], scale)
    return contextmanager(JOBS[name])(scale)
