"""Saved models. docs/file-format.md describes the file."""
