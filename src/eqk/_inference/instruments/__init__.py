"""Two-stage least squares, as a contrast of one fit.

`reduced_form` fits the target and the endogenous columns on all else. `stages` finds the contrasts
that are the estimates, and `residuals` their errors. `two_stage` joins them in a `result`.
"""
