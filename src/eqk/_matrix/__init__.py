"""The lazy matrix A·Bᵀ, whose factors are made a block of rows at a time.

A `Pass` folds or maps over rows. With a root that whitens them it is a `Factor`, which is one side.
`Product` holds the two, and the other modules are its reductions.
Where a factor is sparse, both give their rows as `SplitRows`, which cost by their non-zeros.
"""
