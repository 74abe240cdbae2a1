"""Samples of what users ask, and how close two models are on them."""
