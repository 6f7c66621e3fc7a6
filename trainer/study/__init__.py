"""Grids of training runs: their description, and their tables."""
