"""`fit`, `update` and `accumulate`, and the one place that chooses how to compute them."""
