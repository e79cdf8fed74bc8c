"""Sparse rows that are too many for the dual form, with too many columns for the dense one.

The rows are held. They give the crossed form's problem a block that is only ever multiplied by.
"""
