"""Intervals for new targets that do not rest on the model: split conformal, and jackknife+."""
