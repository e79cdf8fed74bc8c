"""A settled term as JSON, and back: how `_storage` reaches each term's own methods."""

import inspect
from collections.abc import Iterator

from eqk._design.codec import Decoder, Encoder, Json
from eqk.basis._term import Term


def _descendants(base: type[object]) -> Iterator[type]:
    for kind in base.__subclasses__():
        yield kind
        yield from _descendants(kind)


def _kinds() -> dict[str, type[Term]]:
    """Return this package's terms. Files hold the names of their classes, which must stay."""
    return {
        kind.__name__: kind
        for kind in _descendants(Term)
        if kind.__module__.startswith("eqk.basis") and not inspect.isabstract(kind)
    }


def term_to_json(term: object, codec: Encoder) -> Json:
    """Return a term's kind, columns and options."""
    name = type(term).__name__
    if not isinstance(term, Term) or _kinds().get(name) is not type(term):
        raise TypeError(f"{name} is not a term of eqk.basis, so it cannot be saved.")
    return {"kind": name, "columns": list(term._inputs), "options": term._to_json(codec)}


def term_from_json(entry: Json, codec: Decoder) -> Term:
    """Undo `term_to_json`."""
    name, options = entry["kind"], entry["options"]
    kind = _kinds().get(name)
    if kind is None:
        codec.refuse_unknown(f"a term of the kind {name!r}")
    for option in options.keys() - {*kind._options, "alpha"}:
        codec.refuse_unknown(f"a {name} term with the option {option!r}")
    term = kind._from_json(dict(options), codec.columns(entry["columns"]), codec)
    if not term._is_settled:
        raise ValueError(f"a {name} term is not settled")
    return term
