"""A token model's own tokenizer."""
