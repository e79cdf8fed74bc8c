"""Errors that do not trust the noise model: small classes of `estimators`, on one `engine`."""
