"""What a pass shows to be doubtful about its input."""

from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._rows import Chunk


def lacks_targets(chunk: Chunk, design: Design) -> bool:
    """Return whether a row lacks its targets. One that is lost for only some of them is refused."""
    if (y := chunk.side("y")) is None:
        return False
    absent = np.isnan(y).reshape(chunk.n, -1)
    if not absent.any():
        return False
    if (is_lost := absent.any(axis=1) & ~absent.all(axis=1)).any():
        others = {name: side for name, side in chunk.sides.items() if name != "y"}
        counted = design.counted(replace(chunk, sides=others, _sides_read={}), drop=True)
        assert counted is not None
        is_lost &= counted
    if is_lost.any():
        row = int(is_lost.argmax())
        raise ValueError(
            f"y lacks its target at position {int(absent[row].argmax())} in {chunk.place(row)}, "
            "but has others there. The targets share one smoother, so those would lose the row "
            "too. Fit each target alone, to keep such rows; or leave them out of the data, to fit "
            "all the targets on the same rows."
        )
    return True
