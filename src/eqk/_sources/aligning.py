"""Pairing rows with the arrays that go beside them."""

from collections.abc import Iterator, Mapping

from eqk._rows.chunk import Chunk, Side
from eqk._rows.frame import Frame
from eqk._support.printing import counted


def length_error(argument: str, side: str, length: int, rows: int | str) -> ValueError:
    """Return the error for a side of the wrong length."""
    count = rows if isinstance(rows, str) else f"{rows:,}"
    message = f"{side} has {counted(length, 'row')}, but {argument} has {count}."
    if length == 1:
        message += " Give a value for each row, or a column's name as a string."
    return ValueError(message)


def aligned(
    argument: str, chunks: Iterator[Chunk], sides: Mapping[str, Side], total: int | None
) -> Iterator[Chunk]:
    """Give each chunk its rows of the sides."""
    frames = {name: side for name, side in sides.items() if isinstance(side, Frame)}

    def check(count: int) -> None:
        for name, side in frames.items():
            if side.n != count:
                raise length_error(argument, name, side.n, count)

    if total is not None:
        check(total)
    end = 0
    for chunk in chunks:
        end = chunk.start + chunk.n
        for name, side in frames.items():
            if end > side.n:
                raise length_error(argument, name, side.n, "more")
        parts = {k: side if side.n == chunk.n else side[chunk.span] for k, side in frames.items()}
        chunk.sides = {**chunk.sides, **sides, **parts}
        yield chunk
    check(end)
