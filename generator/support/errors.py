"""The root of every error that a user can cause."""


class FractalgenError(Exception):
    """A fault in the input, in one line that names the file, the value and the remedy."""
