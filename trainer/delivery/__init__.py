"""The parts of ``predict``: from a delivery of point files to their classified copies."""
