"""The form that eliminates one category, level by level, and factors only the rest densely.

With S⁻¹/β = [[D, B], [Bᵀ, C]], the rest's problem is C − BᵀD⁻¹B. That is what lies within the
levels, which is found once, plus what each level's prior leaves between them, which cannot cancel.
"""
