"""The form for wide rows: N×N algebra on the rows themselves.

`rows` multiplies by the held rows, `flat` takes the flat directions out, `evidence` finds the
precisions from each term's kernel, `solve` makes the `Solution`, and `covariance` applies its
root without storing it.
"""
