"""Points in, classes out."""
