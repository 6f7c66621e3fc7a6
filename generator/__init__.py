"""Labelled point clouds from formulas and from real data sets. Nothing here imports torch."""
