"""Compiles a `tokenizer.json` into the tables that the kernels run, or refuses it."""
