"""Errors that do not trust the noise model: small classes of `kinds`, on one `engine`."""
