"""`fit`, `update` and `accumulate`: from their arguments to a model, and its warnings."""
