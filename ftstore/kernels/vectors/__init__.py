"""A model as the kernels see it, and the vector that it gives a word."""
