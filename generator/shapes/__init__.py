"""Shapes as points: iterated function systems and meshes."""
