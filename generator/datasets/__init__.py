"""Real data sets. Each is one module that defines ``DATASET``, an ``io.formats.description.Dataset``."""

DATASETS = ("las", "dales", "opengf", "s3dis", "arch", "modelnet", "demo")
