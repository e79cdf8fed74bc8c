"""Two-stage least squares, as a contrast of one fit.

`reduced_form` fits the target and the endogenous columns on all else. `stages` finds the contrasts
that are the estimates, and `both_stages` their errors. `two_stage` returns them as `instrumented`.
"""
