"""Estimates with their errors and tests, and intervals that do not trust the noise model."""
