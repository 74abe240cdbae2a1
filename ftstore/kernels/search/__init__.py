"""Nearest neighbours, straight from the rows' codes."""
