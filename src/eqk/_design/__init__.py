"""Terms tied to columns: how chunks become blocks, and what the columns must hold for that.

`features` is what a kind of term must give, and every term is a product of one or more of those
(`products`; `kronecker` and `marginality` give its prior). `binding` ties terms to columns and lets
them learn from a `survey`. The result is a `Design`, which has a `Part` for each term.

Beside those lie a category's `Levels`, the checks of labels, and the summaries of a column from
which knots and centres are chosen.
"""
