"""Learning α and β from the evidence.

In the coordinates that a form gives, the prior is diagonal, and everything depends on the ratios
λ = α/β. A `System` factors G + diag(penalty), by Cholesky's method or by orthogonal
transformations, and `learn` sees only that interface. `search` finds one λ over its whole range,
`climb` several at once from a start, and `starts` chooses the starts.
"""
