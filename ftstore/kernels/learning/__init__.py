"""The loops of building and training. Their inputs are made by the builder, never read from a file."""
