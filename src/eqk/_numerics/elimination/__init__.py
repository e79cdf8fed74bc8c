"""Solving a large sparse symmetric matrix, plus a diagonal penalty.

Nodes of low degree, no two of them linked, have a diagonal block, and so are eliminated together in
a round. What many rounds leave is the core. It is factored densely if it is small, and otherwise
solved by conjugate gradients. A penalty of ∞ fixes a coordinate at 0.
"""
