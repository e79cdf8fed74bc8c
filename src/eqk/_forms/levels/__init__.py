"""The form that eliminates one category, level by level, and factors only the rest densely.

The Gram matrix is [[D, B], [Bᵀ, C]]. D has a small block for each level, B a few rows, and C is the
dense Gram matrix of the rest.

With the prior in D and C, the rest's problem is C − BᵀD⁻¹B. That is what lies within the
levels, which is found once, plus what each level's prior leaves between them, which cannot cancel.
"""
