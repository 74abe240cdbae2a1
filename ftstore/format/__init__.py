"""What a model is made of, and the .fts file that holds it."""
