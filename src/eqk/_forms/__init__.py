"""The forms in which sums are held and solved. Nothing outside this package knows one from another.

A form is a folder that gives four things: its `Sums`, its `Problem`, its `Covariance` and its
`Deletion`. The modules of those names hold the interfaces, and `choose` lists the forms and picks
one. `attempts` makes the passes of a fit, and `solve` turns any form's sums into a `Solution`.
"""
