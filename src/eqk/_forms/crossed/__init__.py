"""The levels form, carried on to several large categories.

The Gram matrix is again [[D, B], [Bᵀ, C]], with C that of the dense rest. But D now holds all the
large terms, and is sparse where it was block diagonal. One round of elimination no longer ends it,
so more follow. Where those leave too large a core, D is solved by iteration.
"""
