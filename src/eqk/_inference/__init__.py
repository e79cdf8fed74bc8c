"""Estimates and tests, calibrated intervals, influential sets and balance."""
