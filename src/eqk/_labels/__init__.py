"""Labels without a Python object for each level.

`Keys` are a label for each row, in the arrays that the column came in. A `Codebook` numbers the
distinct ones, and keeps them in a store that suits their form: integers (which times and truth
values are too), text, or crossed columns. Other labels, and mixtures, go in a dictionary.
"""

from eqk._labels.codebook import Codebook
from eqk._labels.keys import Keys
from eqk._labels.reading import keys_of, keys_of_levels

__all__ = ["Codebook", "Keys", "keys_of", "keys_of_levels"]
