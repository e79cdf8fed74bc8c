"""From a formula to targets and a basis. No text is ever run.

`_rows.grammar` reads the text into a tree. Each name or call becomes a `Leaf` (`factors`, with
`calls` for the likes of `s(x, size=10)`), the operators are multiplied out within a limit
(`expansion`), and the products become terms (`sides`). `grouped` reads the likes of `(x | g)`.
"""

from eqk._formula.sides import is_formula, read_formula

__all__ = ["is_formula", "read_formula"]
