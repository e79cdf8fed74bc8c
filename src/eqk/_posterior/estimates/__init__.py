"""Estimates with their tests. `summary` and `infer` both get theirs here, and so agree.

`estimands` says what is asked for, and `uncertainty` turns any covariance of that into a `result`.
"""
