"""Sums in which one category of many levels is kept apart.

The Gram matrix is [[D, B], [Bᵀ, C]]. D has a small block for each level, B a few rows, and C is the
dense Gram matrix of the rest.
"""
