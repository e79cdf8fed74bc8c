"""The weighted Gram matrix of some blocks: a small value that merges, and knows its digits."""
