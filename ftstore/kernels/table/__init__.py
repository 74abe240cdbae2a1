"""A file's tables: from a word or a bucket to its row, and from a row's codes to its values."""
