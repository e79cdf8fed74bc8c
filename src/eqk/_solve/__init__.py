"""M×M algebra: from moments to a posterior, with α and β learnt from the evidence.

In the coordinates of `coordinates` the prior is diagonal, and everything depends on the ratios
λ = α/β. A `System` factors G + diag(penalty), by Cholesky's method or by orthogonal
transformations; `search` finds one λ over its whole range, and `learn` several at once.
"""
