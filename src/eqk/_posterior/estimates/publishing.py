"""The protocol by which maketables sets estimates side by side.

That library escapes a name for HTML but not for LaTeX, and one label serves both. So each special
character goes as a private one, which its table of symbols turns into each format's own spelling.
"""

import html
import re
import sys
from typing import Any

import numpy as np

from eqk._posterior.predictive import student_quantile

_IN_LATEX = {c: f"\\{c}" for c in "_%&#${}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_PRIVATE = 0xF0E00  # in a plane that Unicode leaves to private use
_COLON = re.compile(r"(?<!:):(?!:|[^\[(]*[\])])")  # between the factors of a product
_LEVEL = re.compile(r"([^\[]+)\[(.+)\]", re.DOTALL)


def _literal(text: str) -> str:
    """Return a label that every format shows as this text."""
    symbols = getattr(sys.modules.get("maketables.symbols"), "SYMBOLS", None)
    if symbols is None:
        return text
    for c in _IN_LATEX.keys() & set(text):
        spellings = {"tex": _IN_LATEX[c], "html": html.escape(c), "typst": f"\\{c}"}
        symbols[private := chr(_PRIVATE + ord(c))] = {"docx": c, "plain": c, **spellings}
        text = text.replace(c, private)
    return text


def _row_name(name: str) -> str:
    """Keep each column's name, for `keep` and `labels` to find. No label reaches a level."""

    def factor(text: str) -> str:
        if level := _LEVEL.fullmatch(text):
            return f"{level[1]}[{_literal(level[2])}]"
        return _literal(text) if "[" in text or "::" in text or "C(" in text else text

    return "Intercept" if name == "intercept" else ":".join(map(factor, _COLON.split(name)))


class Publishable:
    """The part of `Estimates` that maketables reads."""

    _report: Any

    @property
    def __maketables_coef_table__(self: Any) -> Any:
        import pandas as pd

        columns = {"b": self.estimate, "se": self.std, "t": self.t, "p": self.p}
        for percent in (90, 95):
            reach = -student_quantile(self._df, (100 - percent) / 200) * self.std
            columns[f"ci{percent}l"] = self.estimate - reach
            columns[f"ci{percent}u"] = self.estimate + reach
        names = np.repeat(list(map(_row_name, self.names)), self._report.targets.count)
        return pd.DataFrame({key: np.ravel(own) for key, own in columns.items()}, names)

    @property
    def __maketables_depvar__(self: Any) -> str:
        if self._report.targets.count > 1:
            raise ValueError(
                "A table's column holds one target, but these estimates have several. Give one "
                "eqk.infer(post.target(j)) for each."
            )
        return self._report.goodness.labels[0]

    @property
    def __maketables_fixef_string__(self: Any) -> str | None:
        return "+".join(self._report.goodness.absorbed) or None

    @property
    def __maketables_var_labels__(self: Any) -> dict[str, str]:
        factors = [own for name in self._report.names for own in _COLON.split(name)]
        columns = [level[1] if (level := _LEVEL.fullmatch(own)) else own for own in factors]
        goodness = self._report.goodness
        # A label that the user has set for every table would give way to one from here.
        given = getattr(
            getattr(sys.modules.get("maketables"), "MTable", None), "DEFAULT_LABELS", {}
        )
        names = {*columns, *goodness.labels, *goodness.absorbed}.difference(given)
        return {name: label for name in names if (label := _literal(name)) != name}

    @property
    def __maketables_vcov_info__(self: Any) -> dict[str, Any]:
        kind = self._report.errors
        return {"vcov_type": "iid" if kind == "model" else kind, "clustervar": None}

    @property
    def __maketables_default_stat_keys__(self: Any) -> list[str]:
        return ["N", "se_type", "r2", *["r2_within"] * bool(self._report.goodness.absorbed)]

    def __maketables_stat__(self: Any, key: str) -> Any:
        if key == "n_clusters":
            return " and ".join(f"{count:,}" for count in self._report.n_clusters) or None
        names = {"N": "n_rows", "r2": "r2", "adj_r2": "adjusted_r2", "r2_within": "within_r2"}
        return np.ravel(getattr(self, names[key]))[0] if key in names else None
