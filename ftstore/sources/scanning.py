"""Compiled scanners for the foreign formats."""
