"""The fit under a family: Laplace's posterior, about the mode that Newton's steps find.

`laplace` is the way in. `beginning` finds a point to start from, and `newton` takes the steps, each
a pass of a Gaussian fit. `scoring` has the cheaper passes that sum no products, `precisions` learns
what the working model cannot, by `slow_search` if it must, and `separation` finds the rows that are
fitted only in the limit. From those, `rays` makes the cone that gives other rows their limits.
"""
