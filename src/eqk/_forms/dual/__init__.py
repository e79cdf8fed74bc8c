"""The form for wide rows: N×N algebra on the rows themselves.

`holding` keeps the rows, `weighted` multiplies by them, `flat` takes the flat directions out, and
`spectra` finds the precisions from each term's kernel. The covariance applies its root without
storing it.
"""
