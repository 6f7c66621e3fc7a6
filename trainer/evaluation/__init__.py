"""Confusion matrices, comparisons of files, and studies."""
