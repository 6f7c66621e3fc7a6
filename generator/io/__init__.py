"""Scenes, classes and the files that hold them."""
