"""The linear kernel with its Gaussian process, and distances."""
