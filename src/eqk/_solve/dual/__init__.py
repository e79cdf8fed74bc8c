"""The form for wide rows: N×N algebra on the rows themselves.

`rows` multiplies by the held rows, `evidence` finds the precisions from each penalty's kernel,
`solve` makes the `Solution`, and `covariance` applies its root without storing it.
"""
